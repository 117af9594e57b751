"""Worked trajectories from a run, shown before the question."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from peria.agent.workspace import Episode, Plan, Workspace
from peria.errors import PeriaError
from peria.records import Trajectory
from peria.runs import load_run, recorded
from peria.strategies.steps import Count
from peria.tasks.identity import picture_hashes


class Example(BaseModel):
    """A right trajectory as text, and what tells whether its task is under test."""

    task_id: str
    images: str | None
    """A hash of the task's image files."""
    views: list[str]
    text: str

    def is_among(self, under_test: Mapping[str, str]) -> bool:
        return self.task_id in under_test or self.images in under_test.values()


def few_shot(workspace: Workspace, examples: Sequence[Example]) -> Plan:
    """Show right trajectories of a run, by default the recorded demonstrations. None is of a picture under test."""
    episode = workspace.start("answer")
    show_examples(episode, examples)
    yield [episode]
    return workspace.conclude(episode)


def show_examples(episode: Episode, examples: Sequence[Example]) -> None:
    """Put examples in the system prompt, which every episode shares and so is computed once."""
    own_views = {view.key for view in episode.trajectory.views}
    texts = [example.text for example in examples if own_views.isdisjoint(example.views)]
    if texts:
        episode.trajectory.system += "\n\nWorked examples, on other pictures:\n\n" + "\n\n".join(texts)


def worked_examples(under_test: Mapping[str, str], run: str | None = None, k: Count = 2) -> list[Example]:
    """The first right trajectories of a run that use different tools, never on a task or a picture under test."""
    source = load_run(run or recorded("demonstrations"))
    image_hashes = picture_hashes(source.manifest.get("tasks", {}))
    by_tool_calls: dict[tuple[str, ...], list[Example]] = {}
    for trajectory in source:
        is_right = trajectory.score and trajectory.score.correct
        if not is_right or any(turn.error for turn in trajectory.turns):
            continue
        example = _as_example(trajectory, image_hashes.get(trajectory.task_id))
        if not example.is_among(under_test):
            by_tool_calls.setdefault(tuple(trajectory.tool_calls), []).append(example)

    # The first example of each sequence of calls, then the second of each, and so on.
    found = []
    for place in range(k):
        found += [examples[place] for examples in by_tool_calls.values() if place < len(examples)]
    if len(found) < k:
        raise PeriaError(
            f"{source.folder.name} has {len(found)} right trajectories outside the tasks under test, not {k}; "
            "give a run on other tasks, as in few_shot:run=FOLDER."
        )
    return found[:k]


def _as_example(trajectory: Trajectory, image_hash: str | None) -> Example:
    lines = [f"Question: {trajectory.question}"]
    for turn in trajectory.turns:
        lines.append(turn.text)
        if turn.observation:
            lines.append(f"Result: {turn.observation.text}")
    views = [view.key for view in trajectory.views]
    return Example(task_id=trajectory.task_id, images=image_hash, views=views, text="\n".join(lines))
