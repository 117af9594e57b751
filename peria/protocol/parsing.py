"""A turn is a thought, then one action or one answer."""

import json
import re
from typing import Any

from peria.records import Call, Turn, clean_text

MAX_ACTION_LENGTH = 100_000
MAX_NESTING = 20
CALL_FORM = '<action>{"name":"...","arguments":{...}}</action>'

_OPENING = re.compile(r"<(action|answer)>")
_ACTION_END = re.compile(r"\}[`\s]{0,100}</action>")
_NOT_AN_ANSWER = re.compile(r"""<(think|/?action|answer|tool_call|function)\b|["']arguments["']\s{0,20}:""")
_UNCLOSED_THOUGHT = "the thought is not closed. Write </think>, then an action or an answer."
_ESCAPE = re.compile(r'\\(u[0-9a-fA-F]{4}|["\\/bfnrt])?')


def parse_turn(text: str) -> Turn:
    """Split a model's reply into its thought, and its call or answer. It never raises.

    Args:
        text: The reply.

    Returns:
        A turn with `thought`, `call`, `answer` and `error`; absent parts are None. What cannot be parsed is
        explained in `error`, in words meant for the model.

    Example:
        >>> turn = peria.parse_turn("<think>It is green.</think><answer>green</answer>")
        >>> turn.thought, turn.answer
        ('It is green.', 'green')
    """
    text = clean_text(text)
    thought, rest = _split_thought(text)
    turn = Turn(text=text, thought=thought)
    opening = _OPENING.search(rest or "")
    if rest is None:
        turn.error = _UNCLOSED_THOUGHT
    elif opening is None:
        turn.error = f"no action and no answer. Write {CALL_FORM} or <answer>...</answer>."
    elif opening[1] == "answer":
        answer, closed, _ = rest[opening.end() :].partition("</answer>")
        if closed and answer.strip():
            turn.answer = answer.strip()
        else:
            turn.error = f"the answer is {'empty' if closed else 'not closed'}. Write <answer>...</answer>."
    else:
        try:
            turn.call = _call(rest[opening.end() :])
        except ValueError as error:
            turn.error = f"the action {error}. Write {CALL_FORM}."
    return turn


def read_reply(text: str, *, cut: bool = False) -> Turn:
    """Parse a reply by the one rule of every mode: without any tags, what it says is its answer.

    So no model loses for its tags, with tools or without. A reply that tries to make a call is no answer.

    Args:
        text: The reply.
        cut: It hit a token limit, so it may have stopped in the middle of a thought.

    Returns:
        The turn, as from `parse_turn`.

    Example:
        >>> read_reply("Blue").answer
        'Blue'
    """
    turn = parse_turn(text)
    # A server leaves out the tag with which its template opened the thought.
    may_be_thinking = "</think>" not in turn.text and not _OPENING.match(turn.text.lstrip())
    if cut and may_be_thinking:
        return Turn(text=turn.text, thought=turn.thought, error=turn.error or _UNCLOSED_THOUGHT)
    said = turn.text.rpartition("</think>")[2].strip()
    if turn.error and said and not cut and not _NOT_AN_ANSWER.search(said):
        turn.answer = said
        turn.error = None
    return turn


def split_after_action(text: str) -> tuple[str, str]:
    """A turn's text up to the end of its first action, and the rest, which the model wrote blind to the result."""
    _, rest = _split_thought(text)
    end = _ACTION_END.search(rest or "")
    if rest is None or end is None:
        return text, ""
    length = len(text) - len(rest) + end.end()
    return text[:length], text[length:]


def write_turn(thought: str | None, call: Call | None = None, answer: str | None = None) -> str:
    """The text of a turn: the reverse of `parse_turn`.

    Args:
        thought: What stands in the think tags. None leaves them out.
        call: The call, if the turn makes one.
        answer: The answer, if it does not.

    Returns:
        The turn as a model would write it.

    Example:
        >>> write_turn("It is green.", answer="green")
        '<think>It is green.</think><answer>green</answer>'
    """
    thinking = "" if thought is None else f"<think>{thought}</think>"
    if call is None:
        return f"{thinking}<answer>{answer}</answer>"
    action = json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False, separators=(",", ":"))
    return f"{thinking}<action>{action}</action>"


def _split_thought(text: str) -> tuple[str | None, str | None]:
    """The thought and what follows it. Thinking templates write the opening tag themselves."""
    before, closed, after = text.partition("</think>")
    starts_thinking = before.lstrip().startswith("<think>")
    thought = before.strip().removeprefix("<think>").strip()
    if closed and (starts_thinking or not _OPENING.match(before.lstrip())):
        return thought, after
    if starts_thinking:
        return thought, None
    return None, text


def _call(text: str) -> Call:
    if "</action>" not in text:
        raise ValueError("is not closed")
    body = re.sub(r"^```(json)?\s*", "", text[:MAX_ACTION_LENGTH].lstrip())
    # Models write LaTeX's backslashes without doubling them.
    body = _ESCAPE.sub(lambda match: match[0] if match[1] else "\\\\", body)
    try:
        action, end = _DECODER.raw_decode(body)
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON ({error.msg.lower()})") from None
    if not body[end:].lstrip("` \t\r\n").startswith("</action>"):
        raise ValueError("must hold one JSON object and nothing else")
    if not isinstance(action, dict) or not isinstance(action.get("name"), str):
        raise ValueError('has no "name"')
    arguments = action.get("arguments", {})
    if not isinstance(arguments, dict):
        raise ValueError('needs an object as its "arguments"')
    return Call(name=_storable(action["name"]), arguments=_storable(arguments))


def _storable(value: Any, depth: int = 0) -> Any:
    """JSON can spell half a surrogate pair and an infinite number, and a run can store neither."""
    if depth > MAX_NESTING:
        raise ValueError("is nested too deeply")
    if isinstance(value, dict):
        return {_storable(key): _storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item, depth + 1) for item in value]
    if isinstance(value, int | float) and not abs(value) < 1e18:
        raise ValueError("holds a number that is out of range")
    return clean_text(value) if isinstance(value, str) else value


_DECODER = json.JSONDecoder(strict=False, parse_int=lambda digits: int(digits) if len(digits) < 20 else float("inf"))
