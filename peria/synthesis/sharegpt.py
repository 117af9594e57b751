"""Reading a conversation as a trajectory, in the layouts of LLaMA-Factory, LLaVA, ms-swift, TRL and OpenAI."""

import base64
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from peria.images import Picture
from peria.protocol.parsing import parse_turn, read_reply, split_after_action, write_turn
from peria.records import Observation, Trajectory, Turn, View, clean_text
from peria.runs.importing import read_result
from peria.runs.layout import own_file

MARK = "<image>"
MESSAGE_KEYS = ("conversations", "messages", "conversation")
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "assistant"), "assistant"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
    **dict.fromkeys(("observation", "tool", "tool_response", "function"), "result"),
}
_TEXT_PARTS = {"text": "{}", "reasoning": "<think>{}</think>", "tool_call": "<tool_call>{}</tool_call>"}
_IMAGE_LABEL = re.compile(rf"(Observation \d+:?\s?)?{MARK}")
_LEARNING_MARK = re.compile(r"(step_)?loss(_\w+)?|weights?|kto_tag|train(ing|able)?", re.IGNORECASE)
_TOOL_OUTPUT = re.compile(
    r"(?i:[<\[]\|?/?((tool|function|sandbox|code|execution)_?)?(results?|outputs?|observation|information|interpreter)"
    r"\|?[>\]\s]|[<\[]\|?/?(tool|function)_response|```\s?(output|result|stdout)|\btool (output|result|response)\W*:)"
    r"|\b(Observation|OBSERVATION)\W?\d*\**:"
)


class _Message(NamedTuple):
    role: str
    text: str
    images: list[Any]
    """Those that the message names itself. Otherwise its marks stand for the sample's `images`."""
    learn: bool


def fill(trajectory: Trajectory, sample: dict[str, Any], folder: Path, side: int) -> None:
    """Put the sample into an empty trajectory. What a trajectory cannot hold whole raises a ValueError."""
    messages = [message for given in _conversation(sample) for message in _messages(given)]
    sources = [source for message in messages for source in message.images]
    sources = _listed(sources or sample.get("images") or sample.get("image") or [])
    marks = sum(message.text.count(MARK) for message in messages if message.role in ("user", "result"))
    if marks != len(sources) and (marks, len(sources)) != (0, 1):
        raise ValueError(f"it has {marks} image marks and {len(sources)} images")
    views = [Picture.open(_image(source, folder)).view(index, side) for index, source in enumerate(sources)]
    trajectory.views = [] if marks else views[:]
    trajectory.system = clean_text(sample.get("system") or "")
    for message in messages:
        if message.role == "system":
            trajectory.system = message.text
        elif message.role in ("assistant", "call"):
            _add_turn(trajectory, message)
        else:
            _add_input(trajectory, message, [views.pop(0) for _ in range(message.text.count(MARK))])
    if not trajectory.turns:
        raise ValueError("it has no reply")
    if not _is_learned(sample) or not any(turn.learn for turn in trajectory.turns):
        raise ValueError("it is marked as not to be learned")
    if (tools := _text(sample.get("tools"))) not in ("", "[]"):
        trajectory.system = f"{trajectory.system}\n\nTools:\n{tools}".strip()
    trajectory.answer = trajectory.turns[-1].answer
    trajectory.ending = "out_of_turns" if trajectory.answer is None else "answered"
    trajectory.metadata = {"demonstration": True}  # It has no truth to be scored against.


def json_values(text: str) -> list[Any]:
    """Those that follow one another in a text, with each list's items in its place."""
    values, end = [], 0
    while start := re.compile(r"\S").search(text, end):
        value, end = json.JSONDecoder(strict=False).raw_decode(text, start.start())
        values += _listed(value)
    return values


def _conversation(sample: dict[str, Any]) -> Any:
    if "instruction" not in sample or any(sample.get(key) for key in MESSAGE_KEYS):
        return next((sample[key] for key in MESSAGE_KEYS if sample.get(key)), [])
    question = f"{sample['instruction']}\n{sample.get('input') or ''}"  # Alpaca's layout.
    pairs = [*(sample.get("history") or ()), (question, sample.get("output"))]
    return [{"from": role, "value": text} for pair in pairs for role, text in zip(("human", "gpt"), pair, strict=True)]


def _messages(given: dict[str, Any]) -> list[_Message]:
    """One message, or two if it has both words and calls."""
    name = str(given.get("from", given.get("role"))).strip().lower()
    if name not in _ROLES:
        raise ValueError(f"a message's `from` or `role` is {name[:40]!r}, and not one of {', '.join(_ROLES)}")
    role = _ROLES[name]
    content: Any = given.get("value", given.get("content"))
    is_parts = isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content)
    parts = content if is_parts else [{"type": "text", "text": content}]
    reasoning = given.get("reasoning_content") or given.get("reasoning")
    text = f"<think>{_text(reasoning)}</think>" if reasoning else ""
    images = []
    for part in parts:
        value = next((part[key] for key in (part["type"], "text", "value", "url", "path") if part.get(key)), None)
        if part["type"] in ("image", "image_url"):
            text += MARK
            images += [value] if value else []
        elif part["type"] in _TEXT_PARTS:
            text += _TEXT_PARTS[part["type"]].format(_text(value))
        else:
            raise ValueError(f"a message holds a part of type {part['type']}, and only text and images can be kept")
    calls = given.get("tool_calls") or given.get("function_call")
    if not text and not calls and role not in ("system", "result"):
        raise ValueError(f"a message from {name} has no `value` or `content`")
    learn = all(map(_is_learned, [given, *parts]))
    said = [_Message(role, text, images, learn)] if text or role == "result" else []  # A tool may find nothing.
    return [*said, _Message("call", _text(calls), [], learn)] if calls else said


def _is_learned(record: dict[str, Any]) -> bool:
    """False if a trainer's mark withholds any of a sample or a message. TRL's mark is `label`."""
    marks = [mark for name, value in record.items() if _LEARNING_MARK.fullmatch(name) for mark in _listed(value)]
    is_withheld = any(re.fullmatch(r"false|no|0(\.0*)?|-.*", str(mark).strip().lower()) for mark in marks)
    return not is_withheld and record.get("label") is not False


def _add_turn(trajectory: Trajectory, message: _Message) -> None:
    text, learn, turns = message.text, message.learn, trajectory.turns
    if not trajectory.prompt and not trajectory.views:
        raise ValueError("a reply comes before any question")
    if _TOOL_OUTPUT.search(text) or split_after_action(text)[1].strip():
        raise ValueError("a reply holds a tool's output, or goes on after its call; give each result its own message")
    if turns and turns[-1].observation is None:
        if message.role != "call" or turns[-1].call:
            raise ValueError("two replies or calls follow one another, and a turn holds one")
        lead_in = turns.pop()  # Words before a call are its thought.
        text = f"{' '.join(filter(None, [lead_in.thought, lead_in.answer])) or lead_in.text}</think>{text}"
        learn = learn and lead_in.learn
    turn = read_reply(text)
    if turn.call is None and (message.role == "call" or ("<tool_call>" in text and turn.error)):
        turn = _call_turn(text)
    elif turn.answer is not None and parse_turn(text).answer is None:  # A reply without tags is its answer.
        turn = parse_turn(write_turn(turn.thought, answer=turn.answer))
    turns.append(turn.model_copy(update={"learn": learn}))


def _call_turn(text: str) -> Turn:
    """A call in another trainer's spelling, as a turn in ours."""
    thought, _, written = text.partition("<tool_call>") if "<tool_call>" in text else text.rpartition("</think>")
    try:
        calls = json_values(re.sub(r"</?tool_call>", " ", written))
        call = calls[0].get("function", calls[0])
        arguments = call.get("arguments", call.get("parameters")) or {}
        action = {"name": call["name"], "arguments": json.loads(arguments) if isinstance(arguments, str) else arguments}
    except (ValueError, LookupError, AttributeError):
        raise ValueError("a call is not JSON with a `name` and `arguments`") from None
    if len(calls) > 1:
        raise ValueError(f"one reply makes {len(calls)} calls, and a turn holds one")
    turn = parse_turn(f"<action>{json.dumps(action)}</action>")
    if turn.call is None:
        raise ValueError(str(turn.error).partition(". Write")[0])
    return parse_turn(write_turn(re.sub(r"</?think>", "", thought).strip() or None, turn.call))


def _add_input(trajectory: Trajectory, message: _Message, views: list[View]) -> None:
    """The question, a tool's result, or a question that follows an answer."""
    words = _IMAGE_LABEL.sub("", message.text).strip()
    if not trajectory.turns and message.role == "user":
        trajectory.views += views
        trajectory.question = trajectory.prompt = f"{trajectory.prompt}\n{words}".strip()
        return
    turn = trajectory.turns[-1] if trajectory.turns else None
    is_result = message.role == "result"
    is_follow_up = turn and turn.answer and not words.startswith("Error: ")
    if turn is None or (is_follow_up and (is_result or _TOOL_OUTPUT.search(words))):
        raise ValueError("a result comes before any call")
    earlier = turn.observation
    if len(views) > 1 or (earlier and (earlier.view if views else is_result)):
        raise ValueError("one call has several results or images")
    if views:  # The model reads what is said beside an image after it. A user's words about a result are mere advice.
        said = [earlier.text if earlier else "", words if is_result or is_follow_up else ""]
        turn.observation = Observation(text=f"Observation {views[0].index}", view=views[0])
        turn.notice = "\n".join(said).strip() or None
    elif earlier is None:
        turn.observation = Observation(text=words) if is_follow_up else read_result(message.text)


def _image(source: Any, folder: Path) -> Path | bytes:
    name = str(source.get("path") or source.get("url") if isinstance(source, dict) else source)
    if name.startswith("data:"):
        return base64.b64decode(name.partition(",")[2])
    file = own_file(folder, name.strip().replace("\\", "/"))
    if file is None:
        raise ValueError(f"its image {name[:200]} is missing")
    return file


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _text(value: Any) -> str:
    return clean_text((value or "") if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False))
