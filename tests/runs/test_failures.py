import pytest

import peria
from peria.records import Call, Observation, Trajectory, Turn
from peria.runs.failures import CLASSES, classify, failure_class
from peria.runs.notes import standing_notes
from peria.tasks.scoring import scored
from tests.helpers import answer, call, number_asked, quarters

SIGN = peria.Task("t", "What does the sign say?", [], "Moat")
COLOUR = peria.Task("t", "Which colour?", [], "red", ["red", "blue"], "choice")
CROP = call("image_crop", bounding_box="0,0,500,500")


def result(tool, **data):
    return Turn(text="", call=Call(name=tool), observation=Observation(text=str(data), data=data))


def ended(task, turns, reply=None, ending="answered", mode="auto"):
    trajectory = Trajectory(
        id="t#0", task_id="t", question="", prompt="", turns=turns, answer=reply, ending=ending, mode=mode
    )
    return scored(trajectory, task)


NOTHING = result("text_spotting", task="spotting", text=[])
MISREAD = result("text_spotting", task="spotting", text=[{"text": "Moot", "bbox": [1, 2, 3, 4]}])
BOTH = result("text_ocr", task="ocr", text="Moot\nMoat")
REFUSED = Turn(text="", call=Call(name="zoom"), observation=Observation.failure("there is no such tool"))
LEG = "Route Name: {}\nDeparture Stop: Elm\nArrival Stop: Oak"
ROUTE = peria.Task("t", "How do I get from Elm to Oak?", [], LEG.format("Line 2"), answer_type="route")
STOPS = peria.Task("t", "How many stops lie between Elm and Oak?", [], "2")
HUE = peria.Task("t", "What colour is the line at Elm?", [], "brown")
BLUE_LINE = {"line": "Blue Line", "colour": "blue", "stops": ["Elm", "Ash", "Oak"]}
RIDE = result("find_route", legs=[BLUE_LINE], stops_between=1, changes=0)
UNPARSED = Turn(text="<action>", error="the action is not closed")


@pytest.mark.parametrize(
    ("trajectory", "expected"),
    [
        (ended(SIGN, [UNPARSED], ending="out_of_turns"), "format error"),
        (ended(SIGN, [UNPARSED], ending="out_of_tokens"), "ran out"),
        (ended(SIGN, [MISREAD, MISREAD], ending="out_of_turns"), "ran out"),
        (ended(COLOUR, [NOTHING], "green"), "not an option"),
        (ended(COLOUR, [], "red or blue"), "other"),
        (ended(COLOUR, [NOTHING], "blue"), "went on after an empty result"),
        (ended(SIGN, [NOTHING, BOTH], "Mill"), "went on after an empty result"),
        (ended(SIGN, [NOTHING, MISREAD], "Moot"), "tool-induced error"),
        (ended(SIGN, [BOTH], "Moot"), "other"),
        (ended(ROUTE, [RIDE], LEG.format("Blue Line")), "tool-induced error"),
        (ended(ROUTE, [RIDE], LEG.format("Line 7")), "other"),
        (ended(ROUTE, [result("mine", legs=[{"line": 7, "stops": [1, 2]}])], LEG.format("Line 7")), "other"),
        (ended(STOPS, [RIDE], "1"), "tool-induced error"),
        (ended(STOPS, [RIDE], "5"), "other"),
        (ended(STOPS, [result("find_route", legs=[])], "1"), "went on after an empty result"),
        (ended(HUE, [result("trace_line", lines=[BLUE_LINE])], "blue"), "tool-induced error"),
        (ended(HUE, [result("trace_line", lines=[])], "blue"), "went on after an empty result"),
        (ended(HUE, [result("colour_at", not_found="no label Elm")], "blue"), "went on after an empty result"),
        (ended(HUE, [result("ask_base", answer="Green.")], "Green."), "tool-induced error"),
        (ended(SIGN, [MISREAD], "Mill"), "other"),
        (ended(SIGN, [MISREAD], "3"), "other"),
        (ended(SIGN, [], "Mill"), "called no tool"),
        (ended(SIGN, [REFUSED], "Mill"), "called no tool"),
        (ended(SIGN, [], "Mill", mode="direct"), "other"),
        (ended(SIGN, [], "Moat"), None),
        (ended(SIGN, [], ending="error"), None),
    ],
)
def test_each_failure_has_a_class_without_a_reference(trajectory, expected):
    assert failure_class(trajectory) == expected
    assert expected in (*CLASSES, None)


def test_options_in_the_wording_count():
    side = peria.Task("t", "Is Moss left or right of Ross?", [], "left")
    assert [failure_class(ended(side, [BOTH], reply)) for reply in ("Ross", "right")] == ["not an option", "other"]


def test_an_omission_needs_a_solution_that_used_the_tool():
    failure = ended(SIGN, [], "Mill")
    assert failure_class(failure, ended(SIGN, [BOTH], "Moat")) == "tool-call omission"
    assert failure_class(failure, ended(SIGN, [], "Moat")) == "called no tool"


@pytest.fixture
def runs(tmp_path):
    """The reference calls no tool, and solves one task. The other run crops, and is always wrong."""
    tasks = [peria.Task(f"t{i}", f"Number {i}?", [quarters()], "red", ["red", "blue"], "choice") for i in range(4)]

    def without_tools(trajectory):
        return answer("red" if number_asked(trajectory) == "0" else "blue")

    def with_tools(trajectory):
        return answer("blue" if number_asked(trajectory) == "3" else "green") if trajectory.turns else CROP

    return [
        peria.evaluate(tasks, tmp_path / script.__name__, policy=peria.ScriptedPolicy(script))
        for script in (with_tools, without_tools)
    ]


def test_a_reference_that_called_no_tool_blames_none_and_hides_no_failure(runs):
    run, reference = runs
    expected = {"t0#0": "not an option", "t1#0": "not an option", "t2#0": "not an option", "t3#0": "other"}
    assert classify(run, reference) == classify(run) == expected


def test_a_judge_is_asked_once_and_only_where_the_cause_is_open(runs):
    asked = []

    def judge(prompt):
        asked.append(prompt)
        return "**3**"

    for _ in range(2):
        assert classify(runs[0], judge=judge)["t3#0"] == "tool-induced error"
    assert len(asked) == 1
    assert {name: note["by"] for name, (note,) in standing_notes(runs[0]).items()} == {"t3#0": "judge"}
