"""Log-probabilities of many trajectories in one pass, with each distinct prefix computed once, backward too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.checkpoint import checkpoint

from peria.devices import upload
from peria.policies.encoder import Encoding, shared_length
from peria.policies.engine.attention import ragged
from peria.policies.engine.network import Network

LOGITS_AT_ONCE = 40_000_000


@dataclass(frozen=True)
class Segment:
    """Tokens that some sequences share, after the segments that they share before."""

    sequence: int
    start: int
    end: int
    ancestors: tuple[int, ...]


def prefix_tree(keys: Sequence[list[int]]) -> tuple[list[Segment], list[list[int]]]:
    """The segments, and for each sequence the place of each of its tokens when they are laid end to end."""
    segments: list[Segment] = []
    places: list[list[int]] = [[] for _ in keys]
    total = 0
    pending: list[tuple[list[int], int, tuple[int, ...]]] = [(list(range(len(keys))), 0, ())]
    while pending:
        members, start, ancestors = pending.pop()
        forks: dict[int, list[int]] = {}
        for member in members:
            if len(keys[member]) > start:
                forks.setdefault(keys[member][start], []).append(member)
        for group in forks.values():
            end = min(shared_length(keys[group[0]], keys[member]) for member in group)
            for member in group:
                places[member] += range(total, total + end - start)
            total += end - start
            pending.append((group, end, (*ancestors, len(segments))))
            segments.append(Segment(group[0], start, end, ancestors))
    return segments, places


def packs(encodings: Sequence[Encoding], max_tokens: int) -> Iterator[list[int]]:
    """Indices in groups of at most `max_tokens` distinct tokens. Sorting puts shared prefixes together."""
    keys = [encoding.keys for encoding in encodings]
    pack: list[int] = []
    size = 0
    for index in sorted(range(len(keys)), key=keys.__getitem__):
        new = len(keys[index]) - (shared_length(keys[index], keys[pack[-1]]) if pack else 0)
        if pack and size + new > max_tokens:
            yield pack
            pack = []
            size = 0
            new = len(keys[index])
        pack.append(index)
        size += new
    if pack:
        yield pack


def token_logprobs(network: Network, encodings: Sequence[Encoding], temperature: float = 1.0) -> list[torch.Tensor]:
    """For each encoding, the log-probability of each token under its loss mask."""
    segments, places = prefix_tree([encoding.keys for encoding in encodings])
    hidden = _hidden(network, encodings, segments)
    # A token is predicted from the place before it.
    wanted = [
        (own[i - 1], encoding.ids[i])
        for encoding, own in zip(encodings, places, strict=True)
        for i, is_loss in enumerate(encoding.loss_mask)
        if is_loss
    ]
    # Shared places are projected once. The indices are worked out here, so that nothing waits for the device.
    pairs, pair_of = np.unique(wanted, axis=0, return_inverse=True)
    rows, row_of = np.unique(pairs[:, 0], return_inverse=True)

    def project(states: torch.Tensor, own_rows: torch.Tensor, own_targets: torch.Tensor) -> torch.Tensor:
        return torch.log_softmax(network.logits(states) / temperature, dim=-1)[own_rows, own_targets]

    step = max(1, LOGITS_AT_ONCE // len(network.banned))
    chunks: list[torch.Tensor] = []
    for states in hidden[upload(rows, network.device)].split(step):
        first = step * len(chunks)
        inside = (row_of >= first) & (row_of < first + step)
        arguments = states, upload(row_of[inside] - first, network.device), upload(pairs[inside, 1], network.device)
        # Beyond one chunk, logits are computed again in the backward pass rather than kept.
        chunks.append(checkpoint(project, *arguments, use_reentrant=False) if chunks else project(*arguments))
    logprobs = torch.cat(chunks)[upload(pair_of.ravel(), network.device)]
    return list(logprobs.split([sum(encoding.loss_mask) for encoding in encodings]))


def plain_logprobs(network: Network, encoding: Encoding, temperature: float = 1.0) -> torch.Tensor:
    """The reference: the model's own forward pass over one trajectory."""
    inputs = {name: value.to(network.device) for name, value in network.encoder.model_inputs(encoding).items()}
    logits = network.model(**inputs, use_cache=False).logits[0, :-1].float() + network.banned
    logprobs = torch.log_softmax(logits / temperature, dim=-1).gather(1, inputs["input_ids"][0, 1:, None])[:, 0]
    return logprobs[torch.tensor(encoding.loss_mask[1:], device=network.device)]


def _hidden(network: Network, encodings: Sequence[Encoding], segments: list[Segment]) -> torch.Tensor:
    """[distinct tokens, hidden]. Each segment attends to its ancestors and to itself."""
    all_positions = [network.encoder.positions(encoding).numpy() for encoding in encodings]
    ids: list[int] = []
    positions = []
    features = []
    places = []  # Of each segment's tokens.
    for segment in segments:
        encoding = encodings[segment.sequence]
        places.append(np.arange(len(ids), len(ids) + segment.end - segment.start))
        ids += encoding.ids[segment.start : segment.end]
        positions.append(all_positions[segment.sequence][:, segment.start : segment.end])
        features += network.features_between(encoding.images, segment.start, segment.end)
    seen = [places[part] for index, segment in enumerate(segments) for part in (*segment.ancestors, index)]
    seen_places = upload(np.concatenate(seen), network.device)
    query_lengths = [len(own) for own in places]
    key_lengths = [segment.end for segment in segments]
    attend_segments = ragged(query_lengths, key_lengths, network.empty_cache_layer, network.has_flash)

    def attend(layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        return attend_segments(query, key.index_select(0, seen_places), value.index_select(0, seen_places))

    all_ids = upload(np.array(ids), network.device)
    laid_out = upload(np.concatenate(positions, axis=1), network.device)
    with torch.autocast("cpu", torch.bfloat16, enabled=network.uses_bfloat16):
        return network.hidden(all_ids, laid_out, features, attend)
