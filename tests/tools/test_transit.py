import io

import pytest
from PIL import Image, ImageDraw

import peria
from peria.images.marks import font
from tests.helpers import page, shared

pytestmark = pytest.mark.model

RED, BLUE, GREEN, GREY = (220, 35, 40), (20, 90, 190), (0, 150, 70), (150, 150, 150)
# Each station's place, the side of its name, and a subtitle in a second language.
STATIONS = {
    "Ashford": (100, 300, "above", None),
    "Birch Hill": (240, 300, "above", "Colline"),
    "Canal Street": (400, 300, "above", "Rue du Canal"),
    "Dockside": (560, 300, "above", None),
    "Elmwood": (720, 300, "below", None),
    "Fairview": (900, 300, "below", None),
    "Garden Gate": (820, 200, "right", None),
    "Harbour": (920, 100, "right", "Le Port"),
    "Ivy Lane": (320, 440, "left", None),
    "Juniper": (320, 560, "right", None),
    "Kingsway": (460, 500, "above", None),
    "Lakeside": (620, 500, "above", None),
    "Meadow": (760, 560, "right", None),
    "Northgate": (760, 680, "right", None),
    "Orchard": (540, 740, "below", None),
    "Parkway": (320, 680, "left", None),
    "Quarry": (80, 560, "below", None),
    "Riverside": (190, 560, "below", None),
}
SIDES = {"above": (0, -22, "ms"), "below": (0, 20, "mt"), "left": (-20, 0, "rm"), "right": (24, 0, "lm")}


def draw_city(marker, first_line="Line 1"):
    """A red line with a branch, a blue one beside it that turns off, a green ring, a grey line, and a river."""
    image = Image.new("RGB", (1100, 820), "white")
    draw = ImageDraw.Draw(image)
    draw.line([(0, 400), (500, 380), (860, 420), (1100, 600)], (185, 220, 245), 26, "curve")
    draw.rectangle((3, 3, 1096, 816), outline="black", width=3)
    tracks = {
        RED: [[(100, 300), (900, 300)], [(720, 300), (920, 100)]],
        BLUE: [[(560, 314), (320, 314), (320, 470), (290, 500), (290, 530), (320, 560)]],
        GREEN: [[(320, 560), (320, 530), (350, 500), (760, 500), (760, 740), (320, 740), (320, 560)]],
        GREY: [[(80, 560), (320, 560)]],
    }
    for number, (colour, paths) in enumerate(tracks.items(), 1):
        for path in paths:
            draw.line(path, colour, 10, "curve")
        draw.line([(30, 30 * number), (70, 30 * number)], colour, 10)
        if colour != GREY:
            title = first_line if number == 1 else f"Line {number}"
            draw.text((84, 30 * number), title, "black", font(18, "DejaVuSans"), "lm")
    for name, (x, y, side, subtitle) in STATIONS.items():
        dx, dy, anchor = SIDES[side]
        if name in ("Canal Street", "Dockside"):
            draw.rounded_rectangle((x - 9, y - 10, x + 9, y + 24), 9, "white", "black", 2)
        elif marker == "ring" or name in ("Juniper", "Elmwood"):
            draw.circle((x, y), 10, "white", "black", 2)
        else:
            draw.circle((x, y), 9, image.getpixel((x, y)))
        lift = 17 if subtitle and side == "above" else 0
        draw.text((x + dx, y + dy - lift), name, "black", font(19, "DejaVuSans"), anchor)
        if subtitle:
            draw.text((x + dx, y + dy - lift + 18), subtitle, "black", font(13, "DejaVuSans-Oblique"), anchor)
    return image


def as_jpeg(image):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=75)
    return buffer.getvalue()


@pytest.fixture(scope="module", params=["rings", "dots in a JPEG"])
def city(request):
    return peria.Sandbox(draw_city("ring") if request.param == "rings" else as_jpeg(draw_city("dot")))


def route(sandbox, start, end):
    return sandbox.call("find_route", image_index=0, start=start, end=end)


def trace(sandbox, name=None, **options):
    return sandbox.call("trace_line", image_index=0, name=name, **options)


def stops(observation):
    return [leg["stops"] for leg in observation.data["legs"]]


def test_a_route_with_a_change_is_told_in_a_few_words(city):
    found = route(city, "Ashford Station", "Ivy Lane")
    assert found.text.splitlines() == [
        "Stops between: 2. Changes: 1.",
        "Line 1 (red): Ashford -> Canal Street",
        "Line 2 (blue): Canal Street -> Ivy Lane",
    ]
    assert found.data == {
        "legs": [
            {"line": "Line 1", "colour": "red", "stops": ["Ashford", "Birch Hill", "Canal Street"]},
            {"line": "Line 2", "colour": "blue", "stops": ["Canal Street", "Ivy Lane"]},
        ],
        "stops_between": 2,
        "changes": 1,
        "doubt": None,
    }


def test_a_station_that_gives_a_line_its_name_is_still_a_station():
    city = peria.Sandbox(draw_city("ring", "Fairview Line"))
    assert trace(city, "Fairview").text == "Fairview is on 1 line: Fairview Line (red)."
    assert trace(city, "Fairview Line").text.startswith("Fairview Line (red) has ")


def test_a_route_is_drawn_along_its_tracks(city):
    shapes = route(city, "Ivy Lane", "Ashford").shapes
    assert [shape.label for shape in shapes] == [
        "Line 2",
        "Line 1",
        "Ivy Lane",
        "Canal Street",
        "Birch Hill",
        "Ashford",
    ]
    corners = list(zip(shapes[0].points[::2], shapes[0].points[1::2], strict=True))
    assert corners[0] == pytest.approx((320 / 1.1, 440 / 0.82), abs=8)
    assert any(corner == pytest.approx((320 / 1.1, 314 / 0.82), abs=8) for corner in corners)


def test_each_branch_has_its_own_stops(city):
    assert stops(route(city, "Dockside", "Harbour")) == [["Dockside", "Elmwood", "Garden Gate", "Harbour"]]
    assert stops(route(city, "Dockside", "Fairview")) == [["Dockside", "Elmwood", "Fairview"]]


def test_a_ring_is_ridden_the_short_way(city):
    assert stops(route(city, "Kingsway", "Parkway")) == [["Kingsway", "Juniper", "Parkway"]]
    assert stops(route(city, "Lakeside", "Northgate")) == [["Lakeside", "Meadow", "Northgate"]]


def test_parallel_lines_share_the_marks_that_span_them(city):
    assert trace(city, "Dockside").text == "Dockside is on 2 lines: Line 1 (red), Line 2 (blue)."
    assert trace(city, "Elmwood").text == "Elmwood is on 1 line: Line 1 (red)."


def test_a_grey_line_is_a_line_and_a_river_and_a_frame_are_not(city):
    assert trace(city).text == "The map has 4 lines: Line 1 (red), Line 2 (blue), Line 3 (green), Grey Line (grey)."
    assert stops(route(city, "Quarry", "Juniper")) == [["Quarry", "Riverside", "Juniper"]]


@pytest.mark.parametrize("name", ["Line 2", "blue", "the blue line", "2"])
def test_a_line_is_listed_in_order(city, name):
    order = ["Dockside", "Canal Street", "Ivy Lane", "Juniper"]
    assert trace(city, name).text in [
        f"Line 2 (blue) has 4 stations: {', '.join(way)}." for way in (order, order[::-1])
    ]


def test_the_stations_of_the_line_through_a_station_can_be_asked_for(city):
    first, second = trace(city, "Orchard", stations=True).text.splitlines()
    assert first == "Orchard is on 1 line: Line 3 (green)."
    assert second.startswith("Line 3 (green) has 7 stations: ")


def test_a_name_is_found_in_either_language_and_with_a_slip(city):
    assert stops(route(city, "Rue du Canal", "Ashfrd")) == [["Rue du Canal", "Birch Hill", "Ashfrd"]]
    assert route(city, "Harbour", "Elmund").text.endswith("No route: no station named Elmund was found.")
    assert route(city, "Harbour", "Elmwoad").text.splitlines()[0].endswith(" the nearest name is Elmwood.")


def test_an_unknown_name_gets_no_route(city):
    found = route(city, "Ashford", "Timbuktu")
    assert (found.text, found.data) == ("No route: no station named Timbuktu was found.", {"legs": []})
    assert trace(city, "Line 12").text == "Not found: no station or line named Line 12."
    assert route(city, "Ashford", "ashford").data == {"legs": []}


@pytest.mark.parametrize(
    "draw",
    [
        lambda: Image.new("RGB", (400, 300), "white"),
        lambda: Image.new("RGB", (1, 1)),
        peria.examples.photograph,
        peria.examples.table,
        lambda: page([("Ashford", (100, 100)), ("Birch Hill", (400, 100)), ("Harbour", (100, 300))]),
    ],
    ids=["blank", "speck", "photograph", "table", "words"],
)
def test_what_is_no_map_is_called_so(draw):
    sandbox = peria.Sandbox(draw())
    assert route(sandbox, "Ashford", "Harbour").text == "No route: this is not a transit map."
    assert trace(sandbox).text == "Not found: this is not a transit map."


def test_a_real_map_whose_marks_touch():
    miami = peria.Sandbox(shared("transit/images/miami.png"))
    assert route(miami, "Allapattah Station", "Vizcaya Station").data["stops_between"] == 6
    assert route(miami, "Hialeah", "Miami International Airport").text.splitlines() == [
        "Stops between: 5. Changes: 1.",
        "Metrorail Green Line (green): Hialeah -> Earlington Heights",
        "Metrorail Orange Line (orange): Earlington Heights -> Miami International Airport",
    ]
