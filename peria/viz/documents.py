"""A trajectory as the data that the browser draws: its turns, and every box and path placed on the whole picture."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from peria.images.grid import GRID, parse_box
from peria.records import Call, Trajectory, View
from peria.tasks.scoring.paths import parse_points
from peria.tools import TOOL_SETS
from peria.tools.interaction import pixel_box
from peria.viz.graph import graph_svg
from peria.viz.steps import Mark, Step, in_words, shortened, steps
from peria.viz.table import outcome, truth_text
from peria.viz.tiles import Tiles

Document = dict[str, Any]
LONGEST_TEXT = 100_000


def document(trajectory: Trajectory, tiles: Tiles) -> Document:
    """It reads no pixels, so it is quick whatever the size of the picture."""
    views = {view.index: _view(view, tiles) for view in trajectory.views}
    shapes = []
    turns = steps(trajectory)
    for step in turns:
        addressed = views.get(step.addressed.index) if step.addressed else None
        if addressed:
            shapes += [_placed(mark, addressed, step.number) for mark in step.marks]
        if step.made and step.turn.call:
            views[step.made.index] = _view(step.made, tiles) | _place_of(step.made, step.turn.call, addressed)
    if trajectory.views:
        shapes += [_placed(mark, views[trajectory.views[0].index], len(turns)) for mark in _answer_paths(trajectory)]

    plain = {"id", "task_id", "policy", "role", "mode", "system", "question", "prompt", "answer", "ending", "error"}
    return trajectory.model_dump(include=plain | {"seconds", "score", "forked_from", "chosen"}) | {
        "outcome": _outcome(trajectory),
        "truth": truth_text(trajectory.truth),
        "facts": {name: value for name, value in trajectory.metadata.items() if isinstance(value, str | int | float)},
        "turns": [_turn(step) for step in turns],
        "views": list(views.values()),
        "shapes": shapes,
        "graph": graph_svg(trajectory) if len(trajectory.branches) > 1 else None,
        "branches": [document(branch, tiles) for branch in trajectory.branches],
    }


def group_document(rollouts: Sequence[Trajectory]) -> Document:
    """The attempts at one prompt. Under RL, each turn's advantage is split into A_E and the step's own part."""
    credits = [rollout.credit for rollout in rollouts if rollout.credit]
    rewards = [sum(credit.rewards.values()) for credit in credits]
    numbers = [number for credit in credits for number in credit.step_groups if number is not None]
    compared = [number for number in dict.fromkeys(numbers) if numbers.count(number) > 1]
    rows = []
    for rollout in rollouts:
        turns: list[Document] = [{"gist": _gist(step)} for step in steps(rollout)]
        row: Document = {"id": rollout.id, "outcome": _outcome(rollout), "turns": turns}
        if credit := rollout.credit:
            reward = sum(credit.rewards.values())
            episode = (reward - fmean(rewards)) / (stdev(rewards) + 1e-6) if len(set(rewards)) > 1 else 0.0
            row |= {"reward": reward, "terms": credit.rewards, "episode": episode}
            for turn, advantage, number in zip(turns, credit.advantages, credit.step_groups, strict=False):
                group = compared.index(number) if number in compared else None
                turn |= {"advantage": advantage, "step": advantage - episode, "group": group}
        rows.append(row)
    return {"update": credits[0].update if credits else None, "rollouts": rows}


def _outcome(trajectory: Trajectory) -> str:
    return outcome(trajectory.ending, trajectory.score.correct if trajectory.score else None)


def _gist(step: Step) -> str:
    if not step.call:
        return shortened(step.turn.answer or step.thought, 90)
    call = step.call.replace("image_index=0, ", "", 1)
    return f"{shortened(call, 90)} → {shortened(in_words(step.turn.observation), 90)}"


def _turn(step: Step) -> Document:
    shown = step.turn.model_dump(include={"text", "call", "answer", "error", "notice", "tokens", "cut", "by_hand"})
    shown |= {"title": step.title, "thought": step.thought, "addressed": step.addressed and step.addressed.index}
    if step.turn.observation:
        result = {"text": step.result[:LONGEST_TEXT], "error": step.turn.observation.error is not None}
        shown["observation"] = result | {"image": step.made and step.made.index}
    return shown


def _view(view: View, tiles: Tiles) -> Document:
    """An image lies in a `region` of a `picture`, which at first is itself."""
    name = tiles.add(view)
    whole = {"name": name, "picture": name, "region": (0, 0, *view.size)}
    return view.model_dump(include={"index", "size", "seen_size"}) | whole


def _place_of(made: View, call: Call, addressed: Document | None) -> Document:
    """A crop of a crop still lies on the task's own picture. The image of a user's tool is a picture of its own."""
    if addressed is None or call.name not in TOOL_SETS["interaction"]:
        return {}
    left, top, right, bottom = addressed["region"]
    if call.name == "image_crop":
        try:
            box = pixel_box(parse_box(call.arguments.get("bounding_box")), (right - left, bottom - top))
        except ValueError:
            return {}
        left, top, right, bottom = left + box[0], top + box[1], left + box[2], top + box[3]
    # An imported crop may be rounded otherwise, or enlarged.
    scale = max(made.size) / max(right - left, bottom - top)
    if abs(made.size[0] / scale - (right - left)) > 2 or abs(made.size[1] / scale - (bottom - top)) > 2:
        return {}
    return {"picture": addressed["picture"], "region": (left, top, right, bottom)}


def _placed(mark: Mark, view: Document, turn: int) -> Document:
    """The mark in the pixels of the whole picture."""
    low, high = view["region"][:2], view["region"][2:]
    points = [round(low[i % 2] + value * (high[i % 2] - low[i % 2]) / GRID, 1) for i, value in enumerate(mark.points)]
    return mark._asdict() | {"points": points, "turn": turn, "picture": view["picture"]}


def _answer_paths(trajectory: Trajectory) -> list[Mark]:
    """Where the truth is a path of points from 0 to 1, it is drawn, and the answer too."""
    truth = trajectory.truth
    if not isinstance(truth, str) or truth.count(",") < 3 or "." not in truth or parse_points(truth) is None:
        return []
    paths: dict[Any, Any] = {"truth": parse_points(truth), "answer": parse_points(trajectory.answer or "")}
    return [
        Mark(role, "path", (GRID * path).ravel().tolist(), role) for role, path in paths.items() if path is not None
    ]
