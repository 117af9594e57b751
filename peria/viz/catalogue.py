"""What the explorer filters: one light row for each trajectory of a run."""

from dataclasses import dataclass
from functools import cached_property

from peria.records import Trajectory
from peria.runs import Run
from peria.runs.failures import failure_class, solutions
from peria.runs.notes import read_notes


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    task_id: str
    question: str
    outcome: str
    benchmark: str
    tools: frozenset[str]
    failure: str | None
    group: int | None
    text: str


class Catalogue:
    def __init__(self, run: Run, other: Run | None = None, reference: Run | None = None) -> None:
        self.run, self.other = run, other
        solved = solutions(reference) if reference else {}
        self.entries = [_entry(each, solved.get(each.task_id), reference is not None) for each in run]

    @cached_property
    def others(self) -> dict[str, tuple[str, str]]:
        """For each task of the other run, its first trajectory's id and outcome."""
        found: dict[str, tuple[str, str]] = {}
        for each in self.other or ():
            found.setdefault(each.task_id, (each.id, outcome(each)))
        return found

    def find(
        self, outcome: str = "", benchmark: str = "", tool: str = "", failure: str = "", text: str = ""
    ) -> list[Entry]:
        """An empty filter lets all through. The outcome `differs` compares with the other run."""
        words = text.casefold().split()
        notes: dict[str, str] = {}
        for (name, _), note in read_notes(self.run).items() if words else ():
            notes[name] = " ".join([notes.get(name, ""), note["text"], *note["labels"]]).casefold()
        return [
            each
            for each in self.entries
            if (outcome in ("", each.outcome) or (outcome == "differs" and self._differs(each)))
            and benchmark in ("", each.benchmark)
            and failure in ("", each.failure)
            and (not tool or tool in each.tools)
            and all(word in each.text or word in notes.get(each.id, "") for word in words)
        ]

    def _differs(self, entry: Entry) -> bool:
        return entry.task_id in self.others and self.others[entry.task_id][1] != entry.outcome


def outcome(trajectory: Trajectory) -> str:
    correct = trajectory.score.correct if trajectory.score else None
    return (
        "error" if trajectory.ending == "error" else "unscored" if correct is None else "right" if correct else "wrong"
    )


def _entry(each: Trajectory, solution: Trajectory | None, needs_solution: bool) -> Entry:
    turns = each.spent_turns
    texts = [each.id, each.question, *(t.text for t in turns), *(t.observation.text for t in turns if t.observation)]
    return Entry(
        each.id,
        each.task_id,
        each.question,
        outcome(each),
        str(each.metadata.get("benchmark") or each.metadata.get("family") or ""),
        frozenset(turn.call.name for turn in turns if turn.call),
        None if needs_solution and not solution else failure_class(each, solution),
        each.credit.group if each.credit else None,
        "\n".join(texts).casefold(),
    )
