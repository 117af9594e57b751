"""A trajectory as tokens, images and a loss mask, for sampling and training alike. It only ever appends."""

import json
import re
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any

import torch
from tokenizers import Tokenizer
from transformers import AutoTokenizer, ProcessorMixin

from peria.policies.base import Reply, pixels, turn_room
from peria.policies.families import Family, family_of
from peria.policies.loading import load_config, loading
from peria.protocol import parse_turn, to_messages
from peria.protocol.parsing import split_after_action
from peria.records import Trajectory, Turn, View
from peria.settings import Settings, portable


@dataclass(frozen=True)
class ImageSpan:
    """Where an image's placeholders lie among the tokens."""

    start: int
    grid: tuple[int, int]
    """Rows and columns of tokens."""
    view: View

    @property
    def end(self) -> int:
        rows, columns = self.grid
        return self.start + rows * columns


@dataclass
class Encoding:
    """What the model reads: token ids, and the images that fill their placeholders."""

    ids: list[int] = field(default_factory=list)
    turns: list[int] = field(default_factory=list)
    """For each token, the turn that generated it, or -1."""
    images: list[ImageSpan] = field(default_factory=list)
    """One for each tile, where an image has several."""
    expansions: list[tuple[slice, View]] = field(default_factory=list)
    """In a prompt, for each whole image, the tokens that a server writes in place of one placeholder."""

    @property
    def loss_mask(self) -> list[bool]:
        """True for the tokens that the model wrote, which are the only ones that it learns from."""
        return [turn >= 0 for turn in self.turns]

    @property
    def keys(self) -> list[int]:
        """The ids, with each placeholder replaced by its image's hash: equal keys mean equal computation."""
        keys = list(self.ids)
        for span in self.images:
            image_key = -1 - int(span.view.key, 16)  # Negative, so that it is no token's id.
            keys[span.start : span.end] = [image_key] * (span.end - span.start)
        return keys

    def add(self, ids: list[int], turn: int = -1) -> None:
        self.ids += ids
        self.turns += [turn] * len(ids)


class Encoder:
    """Turns a trajectory into tokens in one way for sampling, SFT and RL.

    Args:
        tokenizer: The model's own.
        family: Its chat marks, and how it takes images.
        thinking: The model has tokens for the think tags, and its template opens the thought. An Instruct model never
            learned those tokens, so it gets the tags as plain text.
        exact_features: Images must go through the vision tower at the model's own precision.

    Example:
        >>> encoder = Encoder.load(settings)
        >>> encoding = encoder.encode(trajectory)
        >>> sum(encoding.loss_mask), len(encoding.images)
        (96, 2)
    """

    def __init__(self, tokenizer: Any, family: Family, thinking: bool = False, exact_features: bool = False) -> None:
        self.tokenizer = tokenizer
        self.family = family
        self.thinking = thinking
        self.exact_features = exact_features
        # Without its added tokens, the tokenizer can only spell "<image>" out, whoever wrote it.
        spec = json.loads(tokenizer.backend_tokenizer.to_str())
        self._plain = Tokenizer.from_str(json.dumps(spec | {"added_tokens": [], "padding": None, "truncation": None}))
        self.text = lru_cache(4096)(self._text)
        """The ids of anyone's text. No special token comes out of it."""
        self.marks = lru_cache(64)(self._marks)
        """The ids of the template's own marks, special tokens included."""
        (self.end_id,) = self.marks(family.end)
        (self.placeholder_id,) = self.marks(family.placeholder)
        self.vocabulary = len(tokenizer)
        allowed = {self.end_id}
        if thinking:
            allowed.update(self.marks("</think>"))
        self.banned_ids = sorted({token["id"] for token in spec["added_tokens"]} - allowed)
        """Never sampled: image placeholders and the template's other marks."""

    @classmethod
    def load(cls, settings: Settings) -> "Encoder":
        """The encoder of `settings.model`. It reads the tokenizer and the config, and no weights."""
        family = family_of(load_config(settings), settings)
        with loading(settings) as place:
            tokenizer = AutoTokenizer.from_pretrained(settings.model, **place)
            thinking = "<think>" in tokenizer.get_added_vocab() and _opens_a_thought(tokenizer, settings)
        return cls(tokenizer, family, thinking, settings.precision == "float32")

    def encode(self, trajectory: Trajectory, *, sampled: bool = True, max_tokens: int | None = None) -> Encoding:
        """Up to the end of the last turn, or of the last one that fits whole in `max_tokens`.

        With `sampled`, a turn is the ids that were sampled; without, its text is tokenised, as for another's turns.
        """
        encoding = self._encode(trajectory, sampled)
        end = 0
        for length, (turn, next_turn) in enumerate(pairwise(encoding.turns), start=1):
            ends_a_turn = turn >= 0 and next_turn != turn
            if ends_a_turn and (max_tokens is None or length <= max_tokens):
                end = length
        images = [span for span in encoding.images if span.end <= end]
        return Encoding(encoding.ids[:end], encoding.turns[:end], images)

    def prompt(self, trajectory: Trajectory) -> Encoding:
        """Everything so far, and the opening of the next turn."""
        encoding = self._encode(trajectory, sampled=True)
        encoding.add(self._opening())
        return encoding

    def room(self, prompt: Encoding, settings: Settings, context: int | None = None) -> int:
        """How many tokens the next turn may take. `context` is a server's limit, where it is not the model's."""
        first_prompt = next((i for i, turn in enumerate(prompt.turns) if turn >= 0), len(prompt.ids))
        context = context or self.family.config.text_config.max_position_embeddings
        return turn_room(settings, first_prompt, len(prompt.ids), context)

    def reply(self, ids: list[int], logprobs: list[float], prompt_tokens: int) -> Reply:
        """A sampled turn. What follows its action was written blind to the result, and is neither kept nor learned."""
        text = self.decode(ids)
        action, rest = split_after_action(text)
        if not (rest.strip() and parse_turn(text).call):
            return Reply(text, ids, logprobs, len(ids), ids[-1] != self.end_id, prompt_tokens)
        kept = bisect_left(range(len(ids)), True, key=lambda count: self.decode(ids[:count]).startswith(action))
        return Reply(self.decode(ids[:kept]), ids[:kept], logprobs[:kept], len(ids), False, prompt_tokens)

    def decode(self, ids: list[int]) -> str:
        """A sampled turn as text, with the think tag that the template opened for it."""
        written = [token for token in ids if token != self.end_id]
        text = str(self.tokenizer.decode(written, clean_up_tokenization_spaces=False))
        return "<think>" + text if self.thinking else text

    def positions(self, encoding: Encoding, extra: int = 0) -> torch.Tensor:
        """[axes, tokens + extra]: the rotary positions, with those of `extra` tokens still to be written."""
        return self.family.positions(len(encoding.ids) + extra, [(span.start, span.grid) for span in encoding.images])

    def model_inputs(self, encoding: Encoding) -> dict[str, torch.Tensor]:
        """Arguments for one plain forward pass of the transformers model."""
        ids = torch.tensor([encoding.ids])
        images = [pixels(span.view) for span in encoding.images]
        inputs = {"input_ids": ids}
        if images:
            inputs |= self.family.image_inputs(images)
        if "image_grid_thw" in inputs:
            inputs["mm_token_type_ids"] = (ids == self.placeholder_id).int()
        return inputs

    def _encode(self, trajectory: Trajectory, sampled: bool) -> Encoding:
        encoding = Encoding()
        encoding.add(self.marks(self.family.start))
        turn = 0
        for message in to_messages(trajectory):
            if message.role == "assistant" and message.turn:
                encoding.add(self._opening())
                encoding.add(self._generated(message.turn, str(message.parts[0]), sampled), turn)
                turn += 1
            else:
                self._add_parts(encoding, message.role, message.parts)
            if encoding.ids[-1] != self.end_id:
                encoding.add([self.end_id])
            encoding.add(self.text("\n"))
        return encoding

    def _add_parts(self, encoding: Encoding, role: str, parts: list[str | View]) -> None:
        header = self.family.header(role)
        is_current = self.family.encoding > 1
        encoding.add(self.marks(header.rstrip(" ")))
        # The space belongs to the first word's token. Before an image, SmolVLM's template has none.
        text = " " if header.endswith(" ") and not (is_current and isinstance(parts[0], View)) else ""
        for part in parts:
            if isinstance(part, str):
                text += part
            else:
                encoding.add(self.text(text))
                self._add_image(encoding, part)
                text = ""
        # The system prompt shows a Thinking model its tags as the tokens that it writes itself.
        has_tags = is_current and self.thinking and role == "system"
        for index, piece in enumerate(re.split("(</?think>)", text) if has_tags else [text]):
            encoding.add(self.marks(piece) if index % 2 else self.text(piece))

    def _add_image(self, encoding: Encoding, view: View) -> None:
        start = len(encoding.ids)
        for marks, tile in self.family.tiles(view):
            encoding.add(self.marks(marks))
            span = ImageSpan(len(encoding.ids), self.family.grid(tile.seen_size), tile)
            encoding.images.append(span)
            encoding.add([self.placeholder_id] * (span.end - span.start))
        encoding.add(self.marks(self.family.image_marks[1]))
        expansion = slice(start, len(encoding.ids)) if self.family.server_adds_marks else slice(span.start, span.end)
        encoding.expansions.append((expansion, view))

    def _opening(self) -> list[int]:
        return self.marks(self.family.header("assistant") + ("<think>\n" if self.thinking else ""))

    def _generated(self, turn: Turn, text: str, sampled: bool) -> list[int]:
        if sampled and turn.token_ids:
            return list(turn.token_ids)
        end = [] if turn.cut else [self.end_id]
        if not self.thinking:
            return self.text(text) + end
        thought, closed, rest = re.sub(r"^\s*<think>\n?", "", text).partition("</think>")
        if not closed and turn.thought is None:
            # The turn has no thought, so the one that the template opened is closed at once.
            return self.marks("</think>") + self.text(thought) + end
        return self.text(thought) + self.marks(closed) + self.text(rest) + end

    def _text(self, text: str) -> list[int]:
        return list(self._plain.encode(text, add_special_tokens=False).ids)

    def _marks(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))


def shared_length(first: list[int], second: list[int]) -> int:
    """The length of the common prefix."""
    length = 0
    for stride in (1024, 32, 1):  # Python compares slices far faster than it loops.
        while length + stride <= len(first) and first[length : length + stride] == second[length : length + stride]:
            length += stride
    return length


def _opens_a_thought(tokenizer: Any, settings: Settings) -> bool:
    """Whether this is a Thinking model, whose template writes `<think>` for it."""
    template = tokenizer.chat_template
    if not template:  # Many checkpoints keep it with the processor alone.
        with suppress(OSError):
            processor, _ = ProcessorMixin.get_processor_dict(settings.model, subfolder=settings.subfolder or "")
            template = processor.get("chat_template")
    if not template:
        return "thinking" in f"{portable(settings.model)}/{settings.subfolder}".lower()
    return "<think>" in str(template).rpartition("add_generation_prompt")[2]
