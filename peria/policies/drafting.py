"""Guessing the next tokens from earlier text. Calls are mostly boilerplate and copied digits."""

from collections.abc import Sequence

from cachetools import LRUCache

ORDERS = (6, 3, 2)
COPY_ORDER = 2


class Drafter:
    """A guess is only ever checked against the model's own sample, so it changes the time and never the text."""

    def __init__(self) -> None:
        # Context: the token that followed it last, and how often in a row, less misses.
        self._next: LRUCache[tuple[int, ...], tuple[int, int]] = LRUCache(100_000)

    def learn(self, ids: Sequence[int], start: int) -> None:
        """Remember what followed what, for the tokens from `start`."""
        for index in range(max(start, max(ORDERS)), len(ids)):
            for order in ORDERS:
                context = tuple(ids[index - order : index])
                token, streak = self._next.get(context, (ids[index], 0))
                self._next[context] = (token, streak + 1) if token == ids[index] else (ids[index], 0)

    def draft(self, ids: list[int], count: int, bold: bool) -> list[int]:
        """Up to `count` tokens. `bold` also copies from the sequence itself, which pays when compute is spare."""
        text = list(ids)
        source = None
        while len(text) - len(ids) < count:
            known = (self._next.get(tuple(text[-order:])) for order in ORDERS)
            token = next((entry[0] for entry in known if entry and entry[1] >= (1 if bold else 3)), None)
            if token is None and bold:
                source = source if source is not None and text[source - 1] == text[-1] else _earlier_match(text)
                if source is not None:
                    token, source = text[source], source + 1
            if token is None:
                break
            text.append(token)
        return text[len(ids) :]


def _earlier_match(text: list[int]) -> int | None:
    """The index after the longest, and then the latest, earlier occurrence of the text's ending."""
    best, best_length = None, COPY_ORDER - 1
    for end in range(len(text) - 1, 0, -1):
        length = 0
        while length < min(end, 8) and text[end - 1 - length] == text[-1 - length]:
            length += 1
        if length > best_length:
            best, best_length = end, length
    return best
