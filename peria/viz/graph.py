"""A strategy's branches as a drawing: forks make a tree, and links make debates and graphs."""

import html
from collections import defaultdict

from peria.records import Trajectory

WIDTH, HEIGHT, ACROSS, DOWN = 168, 46, 216, 58
_INKS = {"supports": "#0072b2", "cites": "#0072b2", "refutes": "#d55e00"}


def graph_svg(trajectory: Trajectory) -> str:
    """Time runs to the right. A rating is shown as its branch's merit, and the chosen branch is outlined."""
    nodes = {each.id: each for each in trajectory.branches if each.role != "rating"}
    edges = [(each.id, "fork", each.forked_from.trajectory) for each in nodes.values() if each.forked_from]
    edges += [(link.source, link.kind, link.target) for link in trajectory.links]
    edges = [(a, kind, b) for a, kind, b in edges if a in nodes and b in nodes]
    places = _places(nodes, edges)
    # An edge along a row would run behind the boxes between, which already show the order.
    edges = [(a, k, b) for a, k, b in edges if places[a][1] != places[b][1] or places[a][0] - places[b][0] <= ACROSS]
    width, height = (max((place[axis] for place in places.values()), default=0) for axis in (0, 1))
    lines = "".join(_edge(places[a], places[b], kind) for a, kind, b in edges)
    boxes = "".join(_node(each, *places[name], name == trajectory.chosen) for name, each in nodes.items())
    kinds = sorted({kind for _, kind, _ in edges} & set(_INKS))
    key = " ".join(
        f'<span style="color:{_INKS[kind]}">{"╌" if kind == "refutes" else "━"} {kind}</span>' for kind in kinds
    )
    width, height = width + WIDTH + 50, height + HEIGHT + 4
    size = f'viewBox="0 0 {width} {height}" style="width:{width}px;max-width:100%;min-width:{width * 2 // 3}px"'
    return (
        f'<div style="overflow-x:auto"><svg {size} font-size="11.5" fill="currentColor">{lines}{boxes}</svg></div>{key}'
    )


def _places(nodes: dict[str, Trajectory], edges: list[tuple[str, str, str]]) -> dict[str, tuple[int, int]]:
    sources = defaultdict(list)
    for a, kind, b in edges:
        if not (kind in ("supports", "refutes") and nodes[a].role == nodes[b].role):  # Rival claims stand side by side.
            sources[a].append(b)
    cells: dict[str, tuple[int, int]] = {}
    for name in nodes:
        before = [cells[each] for each in sources[name] if each in cells]
        column, row = max((cell[0] + 1 for cell in before), default=0), min((cell[1] for cell in before), default=0)
        row = before[0][1] if nodes[name].forked_from and before else row
        while (column, row) in cells.values():
            row += 1
        cells[name] = column, row
    return {name: (2 + column * ACROSS, 2 + row * DOWN) for name, (column, row) in cells.items()}


def _edge(late: tuple[int, int], early: tuple[int, int], kind: str) -> str:
    (x1, y1), (x2, y2) = (early[0] + WIDTH, early[1] + HEIGHT // 2), (late[0], late[1] + HEIGHT // 2)
    bend = 16 + abs(y2 - y1) // 5
    curve = (
        f"{x1 + bend},{y1} {x1 + bend},{y2} {x1},{y2}"
        if late[0] == early[0]
        else f"{x1 + 24},{y1} {x2 - 24},{y2} {x2},{y2}"
    )
    dash = ' stroke-dasharray="5 3"' if kind == "refutes" else ""
    stroke = f'fill="none" stroke="{_INKS.get(kind, "#8889")}" stroke-width="1.6"{dash}'
    return f'<path d="M{x1},{y1} C{curve}" {stroke}><title>{html.escape(kind)}</title></path>'


def _node(branch: Trajectory, x: int, y: int, is_chosen: bool) -> str:
    last = branch.turns[-1] if branch.turns else None
    gist = branch.answer or (last and (last.call.name if last.call else last.answer or last.text)) or ""
    title = f"{branch.id.rpartition('/')[2]} {branch.role}" + ("" if branch.merit is None else f" · {branch.merit:.2g}")
    short = " ".join(gist[:200].split())
    short = short if len(short) <= 21 else short[:20] + "…"
    border = 'stroke="#009e73" stroke-width="3"' if is_chosen else 'stroke="#8888"'
    return (
        f'<g><title>{html.escape(gist[:600])}</title><rect x="{x}" y="{y}" width="{WIDTH}" height="{HEIGHT}" rx="5" '
        f'fill="#8882" {border}/><text x="{x + 8}" y="{y + 17}" opacity=".7">{html.escape(title[:28])}</text>'
        f'<text x="{x + 8}" y="{y + 35}">{html.escape(short)}</text></g>'
    )
