"""The explorer's other views, as HTML: two traces side by side, a group of rollouts, and tokens."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from peria.records import Trajectory, Turn
from peria.viz.trace import styled, tag_html, trace_html

if TYPE_CHECKING:
    from peria.policies.encoder import Encoder

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
Cell = tuple[str, float, int | None]
"""What a turn did, its advantage, and its step group."""


def side_by_side(named: Sequence[tuple[str, Trajectory | None]]) -> str:
    def column(name: str, each: Trajectory | None) -> str:
        body = trace_html(each) if each else styled(tag_html("p", "This run does not have the task."))
        return f'<div style="flex:1 1 0;min-width:0">{styled(tag_html("p", name, "answer"))}{body}</div>'

    return f'<div style="display:flex;gap:24px">{"".join(itertools.starmap(column, named))}</div>'


def group_html(rollouts: Sequence[Trajectory]) -> str:
    rows = []
    for each in rollouts:
        if credit := each.credit:
            terms = ", ".join(f"{name} {value:g}" for name, value in credit.rewards.items() if value)
            cells = list(zip(map(_gist, each.turns), credit.advantages, credit.step_groups, strict=False))
            rows.append((f"R = {sum(credit.rewards.values()):g}", terms, cells))
    return styled(tag_html("p", rollouts[0].question, "answer") + advantage_table(rows))


def advantage_table(rows: Sequence[tuple[str, str, Sequence[Cell]]]) -> str:
    """A row for each rollout. Steps that were compared with one another share a letter and a colour."""
    sizes = Counter(group for _, _, cells in rows for _, _, group in cells if group is not None)
    shared = [group for group, size in sizes.items() if size > 1]

    def cell(text: str, advantage: float, group: int | None) -> str:
        place = shared.index(group) if group in shared else None
        edge = "transparent" if place is None else COLOURS[place % len(COLOURS)]
        label = "" if place is None else f" · merged {chr(65 + place % 26)}"
        return f'<td style="border-left:5px solid {edge}"><b>{advantage:+.2f}</b>{label}{tag_html("small", text)}</td>'

    head = "".join(f"<th>Turn {i + 1}</th>" for i in range(max((len(cells) for _, _, cells in rows), default=0)))
    body = "".join(
        f"<tr><th>{tag_html('span', name)}{tag_html('small', note)}</th>{''.join(cell(*each) for each in cells)}</tr>"
        for name, note, cells in rows
    )
    return f'<div style="overflow-x:auto"><table><tr><th>Rollout</th>{head}</tr>{body}</table></div>'


def tokens_html(trajectory: Trajectory, encoder: "Encoder") -> str:
    encoding, spans = encoder.encode(trajectory), []
    pending: list[int] = []
    for token, is_loss in zip(encoding.ids, encoding.loss_mask, strict=True):
        pending.append(token)
        text = encoder.tokenizer.decode(pending, clean_up_tokenization_spaces=False)
        if text.endswith("\ufffd") and len(pending) < 4:
            continue  # One character may take several tokens.
        is_image, pending = token == encoder.placeholder_id, []
        spans.append(tag_html("span", "▦" if is_image else text, "image" if is_image else "loss" if is_loss else ""))
    key = f"{len(encoding.ids)} tokens. The {sum(encoding.loss_mask)} in orange carry loss; blue ones are image tokens."
    return styled(f'{tag_html("p", key)}<pre class="tokens">{"".join(spans)}</pre>')


def _gist(turn: Turn) -> str:
    if turn.call:
        values = ", ".join(str(value) for name, value in turn.call.arguments.items() if name != "image_index")
        seen = turn.observation
        return f"{turn.call.name}({values[:60]}) → {'' if not seen else 'an image' if seen.view else seen.text[:90]}"
    return (turn.answer or turn.text)[:90]
