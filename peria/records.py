"""Plain typed data: the language of every other module."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from pydantic.json_schema import SkipJsonSchema

Mode = Literal["auto", "force", "direct"]
AnswerType = Literal["text", "choice", "multiple", "route", "path"]
Ending = Literal["answered", "out_of_turns", "out_of_tokens", "error"]


@dataclass(frozen=True)
class LazyImage:
    """An encoded image that stays in its container, such as a Parquet file, until it is needed."""

    name: str
    read: Callable[[], bytes] = field(compare=False, repr=False)


ImageSource = str | os.PathLike[str] | bytes | Image.Image | LazyImage


@dataclass(frozen=True)
class Problem:
    """What a policy may see of a task: everything but its answer and metadata. `Task` explains the fields."""

    id: str
    question: str
    images: Sequence[ImageSource]
    choices: Sequence[str] | None = None
    answer_type: AnswerType = "text"
    choice_labels: Sequence[str] | None = None
    """How the choices are named, when not as in the question or A, B, C."""

    @property
    def labels(self) -> list[str]:
        """As given; or numbers, if the question lists its choices by number; or letters."""
        count = len(self.choices or ())
        if self.choice_labels:
            return list(self.choice_labels)
        for first in (1, 0):
            numerals = [str(first + i) for i in range(count)]
            if self.lists_choices(numerals):
                return numerals
        return [chr(ord("A") + i) for i in range(count)]

    def lists_choices(self, labels: Sequence[str]) -> bool:
        """Whether the question already shows each choice after its label."""
        return all(
            any(f"{label}{mark}{choice}" in self.question for mark in (". ", ".", ") ", ")", ": ", "] "))
            for label, choice in zip(labels, self.choices or (), strict=True)
        )


@dataclass(frozen=True)
class Task:
    """A problem with its truth. Only scoring reads `answer` and `metadata`.

    Args:
        id: Names the task within its set.
        question: What the model is asked.
        images: Files, their bytes, or PIL images.
        answer: The truth, or a list of alternatives. Without one the task is run and not scored.
        choices: The options of a multiple-choice question.
        answer_type: `text`, `choice`, `multiple` (several options are right at once), `route` or `path`.
        choice_labels: How the options are named, when not as in the question or A, B, C.
        metadata: Anything else, such as a category. It is stored with the trajectory and never shown to a model.

    Example:
        >>> peria.Task("keele", "What colour is the line that serves Keele?", ["map.png"], "green")
    """

    id: str
    question: str
    images: Sequence[ImageSource]
    answer: str | Sequence[str] | None = None
    """A list holds alternatives, any of which is right."""
    choices: Sequence[str] | None = None
    answer_type: AnswerType = "text"
    choice_labels: Sequence[str] | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # People write answer=3, or take it from a DataFrame. A truth is always text, so that 0 is not "none".
        if isinstance(self.answer, list | tuple):
            object.__setattr__(self, "answer", type(self.answer)(_as_text(item) for item in self.answer))
        elif isinstance(self.answer, numbers.Real):
            object.__setattr__(self, "answer", None if math.isnan(self.answer) else _as_text(self.answer))

    @property
    def problem(self) -> Problem:
        return Problem(self.id, self.question, self.images, self.choices, self.answer_type, self.choice_labels)


def _as_text(answer: Any) -> Any:
    if isinstance(answer, float) and answer.is_integer():
        return str(int(answer))
    return str(answer) if isinstance(answer, numbers.Real) else answer


def clean_text(value: Any) -> str:
    """With a question mark for each lone surrogate, which JSON can spell and no file or tokenizer takes."""
    return str(value).encode(errors="replace").decode()


class Renderable(Protocol):
    def render(self, longest_side: int | None = None) -> Image.Image: ...


class Record(BaseModel):
    # Fields from a later minor version survive being read and written again.
    model_config = ConfigDict(extra="allow")


class View(Record):
    """An image as the model saw it."""

    index: int
    """The k of `Observation k`."""
    key: str = Field(pattern=r"^[0-9a-f]{32}$")
    """Hash of the pixels seen; also the name of its file in a run."""
    size: tuple[PositiveInt, PositiveInt]
    """Width and height of the original."""
    seen_size: tuple[PositiveInt, PositiveInt]
    load: SkipJsonSchema[Callable[[], Image.Image | None] | None] = Field(default=None, exclude=True, repr=False)
    picture: Any = Field(default=None, exclude=True, repr=False)
    """The full-resolution `Renderable`, in the process that made the view."""
    png: SkipJsonSchema[bytes | None] = Field(default=None, exclude=True, repr=False)
    """The file of the pixels seen, in the process that made the view, so that nothing encodes them again."""

    @property
    def image(self) -> Image.Image | None:
        """None in a run that was exported without its images."""
        return self.load() if self.load else None


class Call(Record):
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class Shape(Record):
    """Something that a tool found, for viewers to draw on the image that it was given."""

    kind: Literal["path", "point", "outline"]
    points: list[int]
    """x, y, x, y, ... on the grid."""
    label: str | None = None
    colour: str | None = None
    """As `#rrggbb`."""


class Observation(Record):
    """What a call returned."""

    text: str
    """What the model reads: the result's JSON or its few words, a new image's label, or `Error: ` and the cause."""
    data: Any = None
    error: str | None = None
    view: View | None = None
    outlines: list[list[int]] | None = None
    """Masks as polygons (x, y, x, y, ...) on the grid. For viewers; the model does not see them."""
    shapes: list[Shape] | None = None
    """Routes, paths, stations and counted things, likewise."""
    grid: bool = True
    """Boxes in `data` are on the grid. In imported runs they may be pixels, and are not drawn."""
    fault: bool = False
    """The failure is not the model's: a back end cannot load, memory or time ran out, or the tool exited."""
    picture: Any = Field(default=None, exclude=True, repr=False)

    @property
    def image(self) -> Image.Image | None:
        """The new image: at full resolution from a sandbox, as the model saw it from a stored run."""
        if self.picture is not None:
            picture: Renderable = self.picture
            return picture.render()
        return self.view.image if self.view else None

    @classmethod
    def failure(cls, cause: str) -> Observation:
        return cls(text=f"Error: {cause}", error=cause)


class Turn(Record):
    """One reply of the model, and what came back."""

    text: str
    thought: str | None = None
    call: Call | None = None
    answer: str | None = None
    error: str | None = None
    """Why the reply could not be parsed."""
    observation: Observation | None = None
    notice: str | None = None
    """An instruction shown after the observation, such as the warning of the last turn."""
    token_ids: list[int] | None = None
    logprobs: list[float] | None = None
    tokens: int | None = None
    """How many tokens were generated, where the policy says."""
    prompt_tokens: int | None = None
    """How many it read, where the policy says."""
    provider: dict[str, Any] | None = None
    """What a server asked to have sent back with this turn, such as a thought's signature."""
    cut: bool = False
    """The reply hit a token limit."""
    by_hand: bool = False
    """A person wrote it, in the explorer."""
    learn: bool = True
    """False: SFT shows the turn to the model, and gives it no loss."""
    planned: str | None = None
    """In synthesis, the tool that the teacher's plan named."""


class Score(Record):
    correct: bool | None
    """By the rules. None when the task has no truth."""
    value: float | None
    """The correctness reward: 0 or 1, or in between for a path."""
    extracted: str | None = None
    """The answer that the reply commits to, which is what was compared with the truth."""
    is_option: bool | None = None
    """Whether that answer is one of the task's options. None where it has none."""
    undecided: bool = False
    """The rules could not read the reply. It earns nothing unless a judge passes it."""
    judged: bool | None = None
    """The judge's verdict, when it was asked."""
    judge_error: str | None = None


class Fork(Record):
    trajectory: str
    turn: int


class Link(Record):
    """How one branch bears on another, as in `supports`, `refutes` or `revises`."""

    source: str
    kind: str
    target: str


class Search(Record):
    """What it took a teacher to reach a trajectory."""

    rounds: int = 0
    requests: int = 0
    tokens: int = 0
    rejected: list[str] = Field(default_factory=list)
    few_options: bool = False
    """The question has so few options that a rejection gives its truth away."""


class Credit(Record):
    """What RL made of a rollout."""

    update: int
    group: int
    """Rollouts of one prompt share this number."""
    rewards: dict[str, float]
    advantages: list[float]
    """One for each turn."""
    step_groups: list[int | None]
    """Turns of a group with the same number here were compared with one another."""


class Trajectory(Record):
    """One attempt of one policy at one problem. `ask` returns one, and a run is a sequence of them.

    Example:
        >>> trajectory = peria.load_run(peria.recorded("agent"))[0]
        >>> for turn in trajectory.turns:
        ...     print(turn.thought, turn.call, turn.answer)
    """

    id: str
    task_id: str
    attempt: int = 0
    policy: str = ""
    forked_from: Fork | None = None
    mode: Mode = "auto"
    system: str = ""
    question: str
    prompt: str
    """The question as put to the model, with its choices and the form of the answer."""
    views: list[View] = Field(default_factory=list)
    """The problem's own images."""
    label_images: bool = True
    """False: in `direct` mode, a lone image is shown without `Observation 0`."""
    turns: list[Turn] = Field(default_factory=list)
    answer: str | None = None
    ending: Ending | None = None
    """None while it is running."""
    error: str | None = None
    seconds: float = 0.0
    temperature: float | None = None
    turn_tokens: int | None = None
    """These two stand in for the settings of the same name."""
    offered: Any = Field(default=None, exclude=True, repr=False)
    """The tools on offer, in the process that runs it."""
    # Filled in by a strategy.
    branches: list[Trajectory] = Field(default_factory=list)
    """Every model call that was made. `turns` repeats those of the branch named in `chosen`."""
    chosen: str | None = None
    links: list[Link] = Field(default_factory=list)
    role: str | None = None
    merit: float | None = None
    """A branch's job, and how the strategy rated it."""
    voted: bool = False
    """It took part in a vote, which rescoring counts again."""
    # Filled in by synthesis and RL.
    search: Search | None = None
    credit: Credit | None = None
    # Filled in by scoring, after the policy has finished.
    truth: str | list[str] | None = None
    score: Score | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)

    @property
    def tool_calls(self) -> list[str]:
        """Names of the calls that came back with an observation, errors included."""
        return [turn.call.name for turn in self.turns if turn.call and turn.observation]

    @property
    def all_views(self) -> list[View]:
        made = [turn.observation.view for turn in self.turns if turn.observation and turn.observation.view]
        return self.views + made

    @property
    def stored_views(self) -> list[View]:
        return self.all_views + [view for branch in self.branches for view in branch.all_views]

    @property
    def spent_turns(self) -> list[Turn]:
        """Each model call once: a fork inherits its first turns, and does not pay for them again."""
        if not self.branches:
            return self.turns
        turns = []
        for branch in self.branches:
            inherited = branch.forked_from.turn if branch.forked_from else 0
            turns += branch.turns[inherited:]
        return turns

    def _repr_html_(self) -> str:
        # Jupyter looks for this method on the record itself, so the layers make an exception for it.
        from peria.viz import trace_html

        return trace_html(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"<Trajectory {self.id}: {len(self.turns)} turns, {self.ending}, answer {self.answer!r}>")
