"""OR-GIGPO on four rollouts, with sliders."""

from typing import Any

import ipywidgets as widgets

from peria.training.advantages import Anchor, group_advantages, step_groups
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


def example_html(delta: float = 0.9, gamma: float = 0.99, omega: float = 1.0) -> str:
    advantages = group_advantages(REWARDS, ANCHORS, gamma=gamma, omega=omega, delta=delta)
    groups = {step: number for number, steps in enumerate(step_groups(ANCHORS, delta)) for step in steps}
    rows = [
        (
            f"R = {reward}",
            "",
            [
                (f"sees: {a!s}" if a else "answers", advantages[i][t], groups.get((i, t)))
                for t, a in enumerate(ANCHORS[i])
            ],
        )
        for i, reward in enumerate(REWARDS)
    ]
    return styled(advantage_table(rows))


def sliders() -> Live:
    ranges = {"delta": (0.9, 0.0, 1.0), "gamma": (0.99, 0.5, 1.0), "omega": (1.0, 0.0, 2.0)}
    controls = {
        name: widgets.FloatSlider(value, min=low, max=high, step=0.01, description=name)
        for name, (value, low, high) in ranges.items()
    }
    table = widgets.HTML(example_html())

    def draw(_: Any) -> None:
        table.value = example_html(**{name: each.value for name, each in controls.items()})

    for each in controls.values():
        each.observe(draw, "value")
    return Live([*controls.values(), table], lambda: table.value)
