import pytest
from hypothesis import given
from hypothesis import strategies as st

from peria import parse_turn
from peria.protocol import write_turn
from peria.records import Call, Turn

ACTION = '<action>{"name": "image_crop", "arguments": {"image_index": 0}}</action>'


@pytest.mark.parametrize(
    ("text", "thought", "name", "answer"),
    [
        (f"<think>Look.</think>{ACTION}", "Look.", "image_crop", None),
        ("Done.</think>\n<answer> red </answer>", "Done.", None, "red"),
        (
            f"<think>Try {ACTION} or <answer>a</answer></think><answer>b</answer>",
            f"Try {ACTION} or <answer>a</answer>",
            None,
            "b",
        ),
        (f"<think>x</think><answer>a</answer>{ACTION}", "x", None, "a"),
        (f"<think>x</think>{ACTION}<answer>a</answer>", "x", "image_crop", None),
        ("<answer>a</answer>", None, None, "a"),
        ('<action>\n```json\n{"name": "text_ocr"}\n```\n</action>', None, "text_ocr", None),
    ],
)
def test_turns(text, thought, name, answer):
    turn = parse_turn(text)
    assert (turn.thought, turn.call and turn.call.name, turn.answer, turn.error) == (thought, name, answer, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("red", "no action and no answer"),
        ("<think>I could <answer>a</answer>", "thought is not closed"),
        ("<answer>red", "not closed"),
        ("<answer> </answer>", "empty"),
        ("<action>{name: 1}</action>", "not valid JSON"),
        ('<action>{"arguments": {}}</action>', '"name"'),
        ('<action>{"name": "a", "arguments": []}</action>', '"arguments"'),
        ('<action>{"name": "a"}{"name": "b"}</action>', "one JSON object"),
        ('<action>{"name": "a", "arguments": {"x": NaN}}</action>', "out of range"),
        ("<action>" + "[" * 50_000 + "</action>", "too deeply"),
    ],
    ids=range(10),
)
def test_faults_are_explained(text, cause):
    turn = parse_turn(text)
    assert cause in turn.error
    assert turn.call is None and turn.answer is None


@given(st.text() | st.sampled_from(["</action>", "\\boxed{1}", "\\u12", "<answer>"]))
def test_any_argument_survives_a_round_trip(value):
    call = Call(name="image_label", arguments={"text": value})
    assert parse_turn(write_turn("x", call)).call == call


@given(
    st.lists(
        st.sampled_from(
            [
                "<think>",
                "</think>",
                "<action>",
                "</action>",
                "<answer>",
                "</answer>",
                ACTION,
                '"\\ud800"',
                "\ud800",
                '{"name":',
                "}",
            ]
        )
        | st.text(max_size=3)
    )
)
def test_any_text_gives_exactly_one_outcome_that_can_be_stored(pieces):
    turn = parse_turn("".join(pieces))
    assert sum(part is not None for part in (turn.call, turn.answer, turn.error)) == 1
    assert Turn.model_validate_json(turn.model_dump_json()) == turn
