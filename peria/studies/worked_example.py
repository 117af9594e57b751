"""OR-GIGPO on four rollouts, with sliders."""

from typing import Any

import ipywidgets as widgets

from peria.training.advantages import Anchor, Step, group_advantages, step_groups
from peria.viz.live import Live
from peria.viz.panels import advantage_table
from peria.viz.trace import styled

REWARDS = [2, 1, 2, 0]
# The third rollout's OCR misreads a letter, so only a relaxed match joins it to the first two.
ANCHORS: list[list[Anchor]] = [
    ["Keele station at 212,640", "a green line", None],
    ["Keele station at 212,640", None],
    ["Keale station at 212,640", None],
    [None],
]
STEPS = {
    "As published": {"delta": 0.9, "gamma": 0.99, "omega": 1.0},
    "1. No step term": {"delta": 0.9, "gamma": 0.99, "omega": 0.0},
    "2. Exact matches": {"delta": 1.0, "gamma": 0.99, "omega": 1.0},
    "3. Loose matches": {"delta": 0.1, "gamma": 0.99, "omega": 1.0},
    "4. Steep discount": {"delta": 0.9, "gamma": 0.5, "omega": 1.0},
}
"""Each sets all three sliders, so that it shows its point whatever was tried before."""


def example_html(delta: float = 0.9, gamma: float = 0.99, omega: float = 1.0) -> str:
    """The four rollouts as a table, with each turn's advantage and its group of steps."""
    advantages = group_advantages(REWARDS, ANCHORS, gamma=gamma, omega=omega, delta=delta)
    group_numbers = {step: number for number, steps in enumerate(step_groups(ANCHORS, delta)) for step in steps}
    rows = []
    for rollout, reward in enumerate(REWARDS):
        cells = []
        for turn, anchor in enumerate(ANCHORS[rollout]):
            text = f"sees: {anchor!s}" if anchor else "answers"
            cells.append((text, advantages[rollout][turn], group_numbers.get(Step(rollout, turn))))
        rows.append((f"R = {reward}", "", cells))
    return styled(advantage_table(rows))


def sliders() -> Live:
    """The worked example, with a slider for each of delta, gamma and omega, and a button for each step of the lesson.

    Returns:
        A widget that also shows as a plain table where widgets cannot run.

    Example:
        >>> sliders()
    """
    controls = [
        widgets.FloatSlider(0.9, min=0.0, max=1.0, step=0.01, description="delta"),
        widgets.FloatSlider(0.99, min=0.5, max=1.0, step=0.01, description="gamma"),
        widgets.FloatSlider(1.0, min=0.0, max=2.0, step=0.01, description="omega"),
    ]
    buttons = [widgets.Button(description=name, layout={"width": "auto"}) for name in STEPS]
    table = widgets.HTML(example_html())

    def draw(_: Any) -> None:
        table.value = example_html(**{slider.description: slider.value for slider in controls})

    def take_step(button: widgets.Button) -> None:
        for slider in controls:
            slider.value = STEPS[button.description][slider.description]

    for slider in controls:
        slider.observe(draw, "value")
    for button in buttons:
        button.on_click(take_step)
    return Live([widgets.HBox(buttons, layout={"flex_flow": "row wrap"}), *controls, table], lambda: table.value)
