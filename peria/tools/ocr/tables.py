"""A table's cells, from its rules where it has them and from the gaps between its text where it has none.

RapidTable would do this too, but downloads further weights.
"""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from peria.images import Picture
from peria.tools.backends.ocr_engines import Engine
from peria.tools.ocr.detection import MOST_PIXELS, page_side
from peria.tools.ocr.layout import reading_order
from peria.tools.ocr.legibility import UNREAD, legible

SIDE = 2400


class Table(NamedTuple):
    markdown: str = ""
    unread: int = 0
    sure: int = 0
    """How many characters were read without doubt, in words. Text on its side falls apart into single ones."""


def read_table(picture: Picture, engine: Engine) -> Table:
    """A table that reads badly is tried the other three ways up."""
    width, height = picture.size
    scale = min(1.0, SIDE / page_side(picture.size), math.sqrt(MOST_PIXELS / (width * height)))
    contrast = _contrast(np.asarray(picture.scaled(scale)))
    table = _read_upright(contrast, engine)
    if not table.unread and table.sure > 0.8 * sum(map(str.isalnum, table.markdown)):
        return table
    turned = [_read_upright(np.rot90(contrast, quarter_turns).copy(), engine) for quarter_turns in (1, 2, 3)]
    best = max(turned, key=lambda other: other.sure)
    return best if best.sure > 1.2 * table.sure + 2 else table


def _read_upright(contrast: np.ndarray, engine: Engine) -> Table:
    strokes = ((contrast > 40) & (contrast > cv2.dilate(contrast, np.ones((3, 3))) // 3)).astype(np.uint8)
    letter = _letter_height(strokes)
    # Strokes that are longer than any letter are rules.
    across = cv2.morphologyEx(strokes, cv2.MORPH_OPEN, np.ones((1, 5 * letter), np.uint8))
    down = cv2.morphologyEx(strokes, cv2.MORPH_OPEN, np.ones((3 * letter, 1), np.uint8))
    rules = cv2.dilate(across | down, np.ones((3, 3), np.uint8))
    boxes = _text_boxes(strokes & ~rules, down, letter)
    if not boxes:
        return Table()
    clean = cv2.cvtColor(255 - contrast * (1 - rules), cv2.COLOR_GRAY2RGB)
    strips = [_strip(clean, box, letter) for box in boxes]
    readings, unread = legible(engine.recognise(strips), strips, engine)
    texts = ["?" if reading is UNREAD else reading.text.strip() for reading in readings]
    cells = [(box, text) for box, text in zip(boxes, texts, strict=True) if text]
    markdown = _markdown(_arrange(cells, _rules(down.sum(0)), _rules(across.sum(1)))) if cells else ""
    sure = [reading.text for reading in readings if reading.score >= engine.sure_score and len(reading.text) > 1]
    return Table(markdown, unread, len("".join(sure)))


def _markdown(rows: Sequence[Sequence[str]]) -> str:
    header, *body = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    rule = "|" + " --- |" * len(rows[0])
    return "\n".join([header, rule, *body])


def _letter_height(strokes: np.ndarray) -> int:
    stats = cv2.connectedComponentsWithStats(strokes)[2][1:]
    heights = [height for _, _, width, height, _ in stats if height >= 5 and width < 4 * height]
    return max(6, int(np.percentile(heights, 75))) if heights else 12


def _rules(lengths: np.ndarray) -> list[float]:
    """Where the long rules stand, given the length of rule in each row or column of pixels."""
    positions = np.flatnonzero(lengths > 0.3 * lengths.max())
    runs = np.split(positions, np.flatnonzero(np.diff(positions) > 4) + 1)
    return [float(run.mean()) for run in runs if len(run)]


def _text_boxes(ink: np.ndarray, down: np.ndarray, letter: int) -> list[Sequence[float]]:
    """Runs of words. Text detectors skip lone digits and run across narrow columns; the ink itself does neither."""
    runs = cv2.morphologyEx(ink, cv2.MORPH_CLOSE, np.ones((1, round(1.1 * letter) | 1), np.uint8))
    runs &= ~cv2.dilate(down, np.ones((1, 3), np.uint8))
    stats = cv2.connectedComponentsWithStats(runs)[2][1:]
    boxes: list[Sequence[float]] = []
    for x, y, width, height, _ in stats:
        if not 0.5 * letter <= height < 6 * letter:
            continue
        cuts = [y, y + height]
        if height > 2 * letter:  # Two lines whose tails touch part where the ink is thinnest.
            cuts.insert(1, y + letter + int(ink[y + letter : y + height - letter, x : x + width].sum(1).argmin()))
        boxes += [(x, top, x + width, bottom) for top, bottom in itertools.pairwise(cuts)]
    return boxes


def _contrast(rgb: np.ndarray) -> np.ndarray:
    """How far each pixel is from the nearest ground, which makes text and rules alike on any band or cell."""
    flat = (cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, np.ones((3, 3))).max(axis=2) < 24).astype(np.uint8)
    # A ground is an even area that has room for a part of a letter. Strokes and the holes in letters have not.
    side = max(3, _letter_height(1 - flat) // 3)
    _, areas = cv2.connectedComponents(flat, connectivity=4)
    room = cv2.erode(flat, np.ones((side, 3 * side))) | cv2.erode(flat, np.ones((2, 8 * side)))
    is_ground = np.isin(areas, areas[room > 0]) & (flat > 0)
    nearest = ndimage.distance_transform_edt(~is_ground, return_distances=False, return_indices=True)
    return np.asarray(cv2.absdiff(rgb, rgb[tuple(nearest)]).max(axis=2))


def _strip(rgb: np.ndarray, box: Sequence[float], letter: int) -> np.ndarray:
    left, top, right, bottom = map(round, box)
    pad = max(2, letter // 4)
    return rgb[max(0, top - pad) : bottom + pad, max(0, left - 2 * pad) : right + 2 * pad]


def _arrange(
    cells: list[tuple[Sequence[float], str]], column_rules: list[float], row_rules: list[float]
) -> list[list[str]]:
    boxes = [box for box, _ in cells]
    lines = reading_order(boxes)
    xs = [left + 2 for left, _, _, _ in boxes]  # A cell that spans columns goes into the first.
    ys = [(top + bottom) / 2 for _, top, _, bottom in boxes]
    column_edges = [x for x in column_rules if min(xs) < x < max(xs)]
    row_edges = [y for y in row_rules if min(ys) < y < max(ys)]
    # In a full grid, close lines with no rule between them share a cell. Otherwise each line is a row.
    is_grid = bool(column_edges) and len(row_edges) + 1 >= len(lines) / 2
    leading = 2.2 * np.median([box[3] - box[1] for box in boxes])
    row_edges = [
        (above + below) / 2
        for above, below in itertools.pairwise(ys[line[0]] for line in lines)
        if not is_grid or below - above > leading or any(above < edge < below for edge in row_edges)
    ]
    if len(column_edges) + 1 < np.median([len(line) for line in lines]) or not column_edges:
        column_edges = _gutters(boxes, lines)
    grid = [[""] * (len(column_edges) + 1) for _ in range(len(row_edges) + 1)]
    for index in itertools.chain(*lines):
        row = bisect.bisect(row_edges, ys[index])
        column = bisect.bisect(column_edges, xs[index])
        grid[row][column] = f"{grid[row][column]} {cells[index][1]}".strip()
    return [row for row in grid if any(row)]


def _gutters(boxes: list[Sequence[float]], lines: list[list[int]]) -> list[float]:
    """The middles of the gaps between columns. The fullest lines set them, so a title or a wide header closes none."""
    columns: list[list[Sequence[float]]] = []
    for line in sorted((line for line in lines if len(line) > 1), key=len, reverse=True):
        for box in (boxes[index] for index in line):
            met = [column for column in columns if any(box[0] < other[2] and other[0] < box[2] for other in column)]
            if not met:
                columns.append([box])
            elif len(met) == 1:
                met[0].append(box)
    # A short header that stands over the gap between two columns makes no third.
    fullest = max(map(len, lines))
    headers = [[boxes[index]] for index in lines[0]]
    columns = columns[:fullest] + [column for column in columns[fullest:] if column not in headers]
    spans = sorted((min(box[0] for box in column), max(box[2] for box in column)) for column in columns)
    return [(end + start) / 2 for (_, end), (start, _) in itertools.pairwise(spans)]
