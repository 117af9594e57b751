"""Worked trajectories from a run, shown before the question."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from peria.agent.workspace import Episode, Plan, Workspace
from peria.errors import PeriaError
from peria.runs import load_run, recorded
from peria.strategies.steps import Count


class Example(BaseModel):
    task_id: str
    images: str | None
    """A hash of the task's image files."""
    views: list[str]
    text: str

    def is_among(self, under_test: Mapping[str, str]) -> bool:
        return self.task_id in under_test or self.images in under_test.values()


def few_shot(workspace: Workspace, examples: Sequence[Example]) -> Plan:
    """Show worked trajectories, then run the plain loop."""
    episode = workspace.start("answer")
    show(episode, examples)
    yield [episode]
    return workspace.conclude(episode)


def show(episode: Episode, examples: Sequence[Example]) -> None:
    """As text in the system prompt, which every episode shares and so is computed once."""
    own = {view.key for view in episode.trajectory.views}
    texts = [each.text for each in examples if not own & set(each.views)]
    if texts:
        episode.trajectory.system += "\n\nWorked examples, on other pictures:\n\n" + "\n\n".join(texts)


def worked_examples(under_test: Mapping[str, str], run: str | None = None, k: Count = 2) -> list[Example]:
    """The first right trajectories of a run that use different tools, never on a task or a picture under test."""
    source = load_run(run or recorded("demonstrations"))
    prints, by_plan = source.manifest.get("tasks", {}), dict[tuple[str, ...], list[Example]]()
    for each in source:
        if not (each.score and each.score.correct) or any(turn.error for turn in each.turns):
            continue
        lines = [f"Question: {each.question}"]
        lines += [turn.text + (f"\nResult: {turn.observation.text}" if turn.observation else "") for turn in each.turns]
        images = prints[each.task_id].split()[1] if each.task_id in prints else None
        example = Example(task_id=each.task_id, images=images, views=[v.key for v in each.views], text="\n".join(lines))
        if not example.is_among(under_test):
            by_plan.setdefault(tuple(each.tool_calls), []).append(example)
    found = [examples[i] for i in range(k) for examples in by_plan.values() if i < len(examples)][:k]
    if len(found) < k:
        raise PeriaError(
            f"{source.folder.name} has {len(found)} right trajectories outside the tasks under test, not {k}; "
            "give a run on other tasks, as in few_shot:run=FOLDER."
        )
    return found
