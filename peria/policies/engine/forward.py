"""One forward pass that extends many sequences in the KV cache, each by its own number of tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from peria.devices import upload
from peria.policies.engine.attention import PageTable, page_table, paged, ragged
from peria.policies.engine.graphs import Graphs, bucket
from peria.policies.engine.kv_cache import SCRATCH, KVCache
from peria.policies.engine.network import Network

FEW_TOKENS = 9
"""Pieces up to this long share one padded batch; longer ones are parts of prompts."""


@dataclass(frozen=True)
class Piece:
    """Tokens to add to one sequence."""

    pages: list[int]
    start: int
    """How many tokens of the sequence are in the cache already."""
    ids: list[int]
    positions: np.ndarray
    """[axes, tokens]"""
    features: list[torch.Tensor]

    @property
    def end(self) -> int:
        return self.start + len(self.ids)


class Forward:
    """The model with its cache. In a decode step, the number of tensor operations is the same for any batch."""

    def __init__(self, network: Network, in_bfloat16: bool = False) -> None:
        self.network = network
        self.in_bfloat16 = in_bfloat16
        """Whether a CPU's linear layers multiply in bfloat16. Attention and the cache keep the model's precision."""
        # FlashAttention's unit of work is a page. Elsewhere a small page wastes less.
        page_size = 256 if network.has_flash else 16
        self.cache = KVCache(network.layers, network.empty_cache_layer, page_size)
        self.graphs = Graphs(network.device) if network.can_be_captured else None

    def __call__(self, pieces: Sequence[Piece]) -> torch.Tensor:
        """[tokens, hidden], for pieces that come shortest first and whose pages are reserved."""
        self.cache.make_copies()
        if self.graphs and all(len(piece.ids) == 1 and not piece.features for piece in pieces):
            return self._replayed(pieces, self.graphs)
        longest_short = 1 if self.network.has_flash else FEW_TOKENS
        short = [piece for piece in pieces if len(piece.ids) <= longest_short]
        table = self._uploaded(self._page_table(short, is_bucketed=False)) if short else []
        features = [feature for piece in pieces for feature in piece.features]
        return self._hidden(*self._uploaded(self._tokens(pieces)), *table, long=pieces[len(short) :], features=features)

    def _replayed(self, pieces: Sequence[Piece], graphs: Graphs) -> torch.Tensor:
        filler = Piece([SCRATCH], 0, pieces[0].ids, pieces[0].positions, [])
        padded = [*pieces, *[filler] * (bucket(len(pieces)) - len(pieces))]
        inputs = self._uploaded([*self._tokens(padded), *self._page_table(padded, is_bucketed=True)])
        return graphs.run(self._hidden, inputs, state=self.cache.layers)[: len(pieces)]

    def _hidden(
        self,
        ids: torch.Tensor,
        positions: torch.Tensor,
        slots: torch.Tensor,
        *table: torch.Tensor,
        long: Sequence[Piece] = (),
        features: Sequence[torch.Tensor] = (),
    ) -> torch.Tensor:
        """Without long pieces or images, this is what a graph records: it neither uploads nor waits."""
        network = self.network
        layers = self.cache.layers
        new_lengths = [len(piece.ids) for piece in long]
        short_tokens = len(ids) - sum(new_lengths)
        if table:
            attend_short = paged(PageTable(*table), self.cache.page_size, network.heads, layers[0], network.has_flash)
        if long:
            attend_long = ragged(new_lengths, [piece.end for piece in long], layers[0], network.has_flash)
            seen = [slot for piece in long for slot in self.cache.slots(piece.pages, 0, piece.end)]
            seen_slots = upload(np.array(seen), network.device)

        @torch.autocast("cpu", enabled=False)
        def attend(layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
            query, key, value = (part.to(layers[layer].dtype) for part in (query, key, value))
            layers[layer].index_copy_(0, slots, torch.stack([key, value], dim=1))
            outputs = []
            if table:
                outputs.append(attend_short(query[:short_tokens], layers[layer]))
            if long:
                keys, values = layers[layer].index_select(0, seen_slots).unbind(dim=1)
                outputs.append(attend_long(query[short_tokens:], keys, values))
            return torch.cat(outputs) if len(outputs) > 1 else outputs[0]

        with torch.autocast("cpu", torch.bfloat16, enabled=self.in_bfloat16):
            return network.hidden(ids, positions, features, attend)

    def _tokens(self, pieces: Sequence[Piece]) -> list[np.ndarray]:
        """The ids, positions and cache slots of all the new tokens."""
        ids = [token for piece in pieces for token in piece.ids]
        slots = [slot for piece in pieces for slot in self.cache.slots(piece.pages, piece.start, piece.end)]
        return [np.array(ids), np.concatenate([piece.positions for piece in pieces], axis=1), np.array(slots)]

    def _page_table(self, pieces: Sequence[Piece], is_bucketed: bool) -> PageTable:
        pages = [piece.pages[: self.cache.pages_for(piece.end)] for piece in pieces]
        width = max(len(own) for own in pages)
        starts = [piece.start for piece in pieces]
        counts = [len(piece.ids) for piece in pieces]
        return page_table(pages, starts, counts, bucket(width) if is_bucketed else width)

    def _uploaded(self, arrays: Sequence[np.ndarray]) -> list[torch.Tensor]:
        return [upload(array, self.network.device) for array in arrays]
