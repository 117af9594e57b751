import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from peria import Sandbox, examples
from peria.tools.backends.formula_reader import bare_latex

pytestmark = pytest.mark.model
ROWS = [["Line", "Stops", "Note"], ["Ring Road", "7", ""], ["Airport", "", "night only"], ["Harbour", "14", "new"]]


def cells(image):
    text = Sandbox([image]).call("table_ocr", image_index=0).data["text"]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    assert set(rows.pop(1)) == {"---"}
    return rows


@pytest.mark.parametrize("ruled", [True, False])
def test_tables_with_empty_cells(ruled):
    assert cells(examples.table(ROWS, ruled)) == ROWS


def test_a_table_with_level_rules_only_and_one_on_black():
    image = examples.table(ROWS, ruled=False)
    for y in (20, 72, 228):
        ImageDraw.Draw(image).line((20, y, 590, y), "black", 2)
    assert cells(image) == ROWS
    assert cells(ImageOps.invert(image)) == ROWS


@pytest.mark.parametrize("ruled", [True, False])
def test_a_dark_header_and_shaded_rows(ruled):
    pixels = np.array(examples.table(ROWS, ruled))
    pixels[21:72, 20:590] = np.maximum(255 - pixels[21:72, 20:590], (30, 60, 110))
    pixels[125:176, 20:590] = np.minimum(pixels[125:176, 20:590], 225)
    assert cells(Image.fromarray(pixels)) == ROWS


def test_a_ruled_cell_may_have_two_lines():
    assert cells(examples.table([["Line", "Note"], ["Ring", "night\nonly"]])) == [
        ["Line", "Note"],
        ["Ring", "night only"],
    ]


def test_a_formula():
    result = Sandbox([examples.formula()]).call("formula_ocr", image_index=0).data
    assert result["task"] == "formula"
    assert result["text"].replace(" ", "") == r"y=\frac{a+b}{\sqrt{x}}"


def test_an_array_is_dropped_only_around_a_lone_formula():
    assert bare_latex(r"<formula>\begin{array} { r l } & { y = { x } } \\ & { \end{array}</formula>") == "y = { x }"
    for matrix in (r"\begin{array}{cc} {a} & {b} \end{array}", r"\begin{array}{c} {a} \\ {b} \end{array}"):
        assert bare_latex(matrix) == matrix
