"""The trace explorer. It only reads runs and writes notes; what needs a model reaches it as a callback."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import ipywidgets as widgets

from peria.errors import PeriaError
from peria.records import Trajectory
from peria.runs import Run
from peria.runs.failures import CLASSES
from peria.runs.notes import add_note, read_notes
from peria.runs.reading import EDITS, MANIFEST, own_file
from peria.viz import panels
from peria.viz.catalogue import Catalogue, Entry
from peria.viz.live import Live
from peria.viz.trace import styled, tag_html, trace_html

LISTED = 100
"""Entries in the list at a time. It follows the position, so a long run stays quick."""
_MARKS = {"right": "✓", "wrong": "✗", "error": "!", "unscored": "·"}


class Explorer(Live):
    def __init__(
        self,
        catalogue: Catalogue,
        tokens: Callable[[Trajectory], str],
        continue_from: Callable[[Trajectory, int, str], Trajectory],
    ) -> None:
        self.catalogue, self.run, self._tokens, self._continue = catalogue, catalogue.run, tokens, continue_from
        self.found: list[Entry] = []
        self.position, self._is_busy, self._shown_note = 0, False, ("", "", "")
        entries, has_other = catalogue.entries, catalogue.other is not None
        self.filters = {
            "outcome": _choice("outcome", [*_MARKS, *["differs"] * has_other]),
            "benchmark": _choice("benchmark", sorted({each.benchmark for each in entries} - {""})),
            "tool": _choice("tool", sorted({name for each in entries for name in each.tools})[:200]),
            "failure": _choice("failure", CLASSES),
            "text": widgets.Text(
                placeholder="Search text and notes", continuous_update=False, layout={"width": "200px"}
            ),
        }
        self.list, self.count = widgets.Dropdown(layout={"width": "560px"}), widgets.Label()
        views = ["Trace", *["Compare"] * has_other, *["Group"] * any(each.group is not None for each in entries)]
        self.view = widgets.ToggleButtons(options=[*views, "Tokens", "Edits"], style={"button_width": "86px"})
        self.branch, self.turn = (
            widgets.Dropdown(layout={"width": "170px"}),
            widgets.Dropdown(layout={"width": "110px"}),
        )
        self.body, self.status = widgets.HTML(), widgets.HTML()
        self.note = widgets.Textarea(placeholder="A note on this trajectory", layout={"width": "420px"})
        self.labels = widgets.Text(placeholder="Labels, with commas", layout={"width": "200px"})
        self.edit = widgets.Textarea(rows=3, layout={"width": "624px"})
        self.editor = _row(self.edit, self._button("Continue from here", self.continue_edited, 150))
        moves = [
            self._button("Previous", lambda: self.go(self.position - 1)),
            self._button("Next", lambda: self.go(self.position + 1)),
        ]
        steps = [self._button("Turn ◂", lambda: self.step(-1)), self._button("Turn ▸", lambda: self.step(1))]
        rows = [
            _row(*self.filters.values()),
            _row(*moves, self.list, self.count),
            _row(self.view, self.branch, self.turn, *steps),
            _row(self.note, self.labels, self._button("Save note", self.save_note, 150)),
        ]
        super().__init__([*rows, self.editor, self.status, self.body], self._still)
        for each in self.filters.values():
            self._on_change(each, self.refilter)
        self._on_change(self.list, lambda: self.go(self.list.value))
        self._on_change(self.branch, self._choose_branch)
        self._on_change(self.view, self._draw)
        self._on_change(self.turn, self._draw)
        self.refilter()

    @property
    def trajectory(self) -> Trajectory:
        """The one on show."""
        return self.run[self.found[self.position].id]

    def refilter(self) -> None:
        self.found = self.catalogue.find(**{name: each.value for name, each in self.filters.items()})
        self.go(0)

    def go(self, position: int) -> None:
        if self._shown_note[1:] != (self.note.value, self.labels.value):
            self.save_note()  # Moving on must not lose what was typed.
        self.position = max(0, min(position, len(self.found) - 1))
        self.count.value = f"{self.position + 1} of {len(self.found)}" if self.found else "Nothing matches"
        first = self.position // LISTED * LISTED
        shown = enumerate(self.found[first : first + LISTED], first)
        branches = self.trajectory.branches if self.found else []
        with self._quietly():
            self.list.options = [(f"{_MARKS[each.outcome]} {each.question[:70]}  [{each.id}]", i) for i, each in shown]
            self.list.value = self.position if self.found else None
            self.branch.options = [("The result", -1), *((f"{i} {each.role}", i) for i, each in enumerate(branches))]
            self.branch.value, self.branch.layout.display = -1, None if branches else "none"
        name = self.found[self.position].id if self.found else ""
        note = read_notes(self.run).get((name, None), {})
        self.note.value, self.labels.value = note.get("text", ""), ", ".join(note.get("labels", ()))
        self._shown_note = name, self.note.value, self.labels.value
        self._choose_branch()

    def step(self, by: int) -> None:
        self.turn.value = max(0, min(self.turn.value + by, len(self.turn.options) - 1))

    def save_note(self) -> None:
        if name := self._shown_note[0]:
            add_note(
                self.run, name, self.note.value, [each.strip() for each in self.labels.value.split(",") if each.strip()]
            )
            self._shown_note = name, self.note.value, self.labels.value
            self._say("Saved with the run.")

    def continue_edited(self) -> None:
        self._say("Running the policy from this turn...")
        self._continue(self._selected(), self.turn.value - 1, self.edit.value)
        self._say("Saved as a new trajectory.")
        with self._quietly():
            self.view.value = "Edits"
        self._draw()

    def _selected(self) -> Trajectory:
        return self.trajectory if self.branch.value == -1 else self.trajectory.branches[self.branch.value]

    def _choose_branch(self) -> None:
        count = len(self._selected().turns) if self.found else 0
        with self._quietly():
            self.turn.options = [("All turns", 0), *((f"Turn {i}", i) for i in range(1, count + 1))]
            self.turn.value = 0
        self._draw()

    def _draw(self) -> None:
        self.editor.layout.display = None if self.turn.value and self.view.value == "Trace" else "none"
        self.body.value = ""
        if self.found:
            self.edit.value = self._selected().turns[self.turn.value - 1].text if self.turn.value else ""
            self.body.value = self._html(self.found[self.position], self._selected())

    def _html(self, entry: Entry, trajectory: Trajectory) -> str:
        other = self.catalogue.other
        if self.view.value == "Compare" and other is not None:
            twin = self.catalogue.others.get(entry.task_id)
            return panels.side_by_side(
                [(self.run.folder.name, trajectory), (other.folder.name, other[twin[0]] if twin else None)]
            )
        if self.view.value == "Group":
            return panels.group_html(
                [self.run[each.id] for each in self.catalogue.entries if each.group == entry.group]
            )
        if self.view.value == "Tokens":
            return self._tokens(trajectory)
        if self.view.value == "Edits":
            edits = Run(self.run.folder / EDITS) if own_file(self.run.folder, f"{EDITS}/{MANIFEST}") else ()
            own = [each for each in edits if each.forked_from and each.forked_from.trajectory == trajectory.id]
            hint = styled(tag_html("p", "No edits yet. In Trace, choose a turn, change its text and continue."))
            return (
                "".join(panels.side_by_side([("Original", trajectory), (each.id, each)]) for each in own[::-1]) or hint
            )
        labelled = [
            f"{note.get('labels')}, model-labelled by {by}"
            for (name, by), note in read_notes(self.run).items()
            if by and name == entry.id
        ]
        classes = "; ".join(filter(None, [entry.failure and f"Failure class: {entry.failure}", *labelled]))
        return styled(tag_html("small", classes)) + trace_html(trajectory, self.turn.value or None)

    def _still(self) -> str:
        return (
            styled(tag_html("small", f"{self.run.folder.name}, {self.count.value}. Run this cell for the controls."))
            + self.body.value
        )

    def _say(self, text: str, kind: str = "") -> None:
        self.status.value = styled(tag_html("pre" if kind else "small", text, kind)) if text else ""

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        self._is_busy = True
        try:
            yield
        finally:
            self._is_busy = False

    def _guarded(self, action: Callable[[], None]) -> Callable[[Any], None]:
        """Jupyter would hide a callback's error in its log."""

        def run(_: Any) -> None:
            if not self._is_busy:
                try:
                    self._say("")
                    action()
                except PeriaError as error:
                    self._say(str(error), "bad")

        return run

    def _on_change(self, widget: widgets.Widget, action: Callable[[], None]) -> None:
        widget.observe(self._guarded(action), "value")

    def _button(self, label: str, action: Callable[[], None], width: int = 80) -> widgets.Button:
        button = widgets.Button(description=label, layout={"width": f"{width}px"})
        button.on_click(self._guarded(action))
        return button


def _choice(name: str, values: Iterable[str]) -> widgets.Dropdown:
    options = [(f"Any {name}", ""), *((each, each) for each in values)]
    return widgets.Dropdown(options=options, layout={"width": "150px"}).add_class(f"peria-{name}")


def _row(*children: widgets.Widget) -> widgets.HBox:
    return widgets.HBox(children, layout={"flex_flow": "row wrap"}).add_class("mathjax_ignore")
