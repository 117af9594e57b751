"""A transformers model run over many sequences laid end to end, without padding.

Every layer but attention treats tokens alike, so the caller supplies the attention: the sampler's reads the KV cache,
and the trainer's follows a tree of shared prefixes.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from cachetools import LRUCache
from safetensors.torch import load, save
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from peria.devices import free_memory
from peria.policies.base import pixels
from peria.policies.encoder import Encoder, ImageSpan
from peria.policies.engine.attention import flash_works
from peria.policies.engine.cpu import HalfTower, accelerate, bfloat16_pays
from peria.policies.families import Idefics3
from peria.tools.cache import cached_bytes

FEATURE_BYTES = 512 * 2**20
STORED_TOKENS = 1280
"""The features of an image with at most this many tokens are also kept on disk. SmolVLM's 17 tiles fit."""
PASS_TOKENS = 1024
MOST_PASS_TOKENS = 16_384
"""A CPU gains nothing from passes longer than the first, nor a GPU from those longer than the second."""
BYTES_PER_UNIT = 400
"""A checkpointed backward pass takes less than this for each token and hidden unit: about 160 for Qwen3-VL-2B."""

Attend = Callable[[int, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
"""layer, and query, key and value as [tokens, heads, size], to [tokens, heads, size]."""


def _attention(
    module: Any, query: Any, key: Any, value: Any, mask: Any, attend: Attend | None = None, **rest: Any
) -> Any:
    if attend is None:
        return sdpa_attention_forward(module, query, key, value, mask, **rest)
    by_token = [tensor.squeeze(0).transpose(0, 1) for tensor in (query, key, value)]
    return attend(module.layer_idx, *by_token)[None], None


AttentionInterface.register("peria", _attention)
AttentionMaskInterface.register("peria", sdpa_mask)


class Network:
    """A loaded model, its image features, and what its device can do."""

    def __init__(self, model: Any, encoder: Encoder, fast_linear: bool = True) -> None:
        self.model = model.get_base_model() if hasattr(model, "peft_config") else model
        self.encoder = encoder
        inner = self.model.model
        self.decoder = inner.text_model if hasattr(inner, "text_model") else inner.language_model
        self.device = self.model.device
        self.banned = torch.zeros(self.model.lm_head.out_features, device=self.device)
        self.banned[encoder.banned_ids] = -torch.inf
        self.banned[encoder.vocabulary :] = -torch.inf

        config = self.decoder.config
        config._attn_implementation = "peria"
        self.layers: int = config.num_hidden_layers
        self.heads: int = config.num_attention_heads
        key_heads = config.num_key_value_heads
        size = getattr(config, "head_dim", None) or config.hidden_size // self.heads
        self.empty_cache_layer = torch.empty(0, 2, key_heads, size, dtype=self.model.dtype, device=self.device)

        is_cuda = self.device.type == "cuda"
        self.has_flash = is_cuda and flash_works(self.device, self.model.dtype, self.heads, key_heads, size)
        # Which experts run depends on the tokens, so a mixture's kernels cannot be recorded.
        self.can_be_captured = is_cuda and not getattr(config, "num_experts", 0)
        feature_bytes = max(FEATURE_BYTES, self._spare_bytes // 10)
        self._features: LRUCache[str, torch.Tensor] = LRUCache(feature_bytes, getsizeof=lambda found: found.nbytes)
        # On a CPU where it pays, the vision tower and the trainer's passes multiply in bfloat16.
        self.uses_bfloat16 = (
            fast_linear
            and not encoder.exact_features
            and self.device.type == "cpu"
            and isinstance(encoder.family, Idefics3)
            and bfloat16_pays(inner.vision_model, encoder.family.side)
        )
        if fast_linear:
            accelerate(self.model)

    @property
    def _spare_bytes(self) -> int:
        """Measured when it is needed, since vLLM or the tools may have taken their share by then."""
        return free_memory(str(self.device)) if self.device.type == "cuda" else 0

    @property
    def step_tokens(self) -> int:
        """How many tokens of prompts the sampler reads in one pass."""
        affordable = self._spare_bytes // 2 // (BYTES_PER_UNIT * self.decoder.config.hidden_size)
        return int(min(max(affordable, PASS_TOKENS), MOST_PASS_TOKENS))

    @property
    def pack_tokens(self) -> int:
        """How many distinct tokens the trainer puts in one backward pass. Without checkpointing, all layers stay."""
        return self.step_tokens if self.model.is_gradient_checkpointing else PASS_TOKENS

    @torch.no_grad()
    def features(self, span: ImageSpan) -> torch.Tensor:
        """The vision tower is frozen, so each distinct image goes through it once."""
        found = self._features.get(span.view.key)
        if found is None:
            found = self._stored_features(span)
            if found.nbytes <= self._features.maxsize:
                self._features[span.view.key] = found
        return found

    def _stored_features(self, span: ImageSpan) -> torch.Tensor:
        """On a CPU they cost as much as the rest of an episode, and are the same under every adapter."""
        family = self.encoder.family

        def compute() -> torch.Tensor:
            if not self.uses_bfloat16:
                return family.features(self.model, pixels(span.view))
            patches = self._half_tower(family.image_inputs([pixels(span.view)])["pixel_values"][0].to(self.model.dtype))
            features: torch.Tensor = self.model.model.connector(patches)
            return features

        if self.device.type != "cpu" or span.end - span.start > STORED_TOKENS:
            return compute()
        precision = str(self.model.dtype), self.uses_bfloat16
        identity = "features", self.model.tower_identity, precision, span.grid, span.view.key
        return load(cached_bytes(identity, lambda: save({"features": compute().contiguous()})))["features"]

    @cached_property
    def _half_tower(self) -> HalfTower:
        return HalfTower(self.model.model.vision_model)

    def features_between(self, images: Sequence[ImageSpan], start: int, end: int) -> list[torch.Tensor]:
        return [
            self.features(span)[:, max(0, start - span.start) : end - span.start]
            for span in images
            if span.start < end and span.end > start
        ]

    def hidden(
        self, ids: torch.Tensor, positions: torch.Tensor, features: Sequence[torch.Tensor], attend: Attend
    ) -> torch.Tensor:
        """[tokens, hidden], from ids [tokens] and positions [axes, tokens]. `features` fill the placeholders."""
        embeddings = self.decoder.get_input_embeddings()(ids[None])
        extra = {}
        if features:
            visual = torch.cat(list(features), dim=1)  # [layers, image tokens, hidden]
            is_image = ids[None] == self.encoder.placeholder_id
            embeddings = embeddings.masked_scatter(is_image[..., None], visual[0])
            if len(visual) > 1:
                extra = {"visual_pos_masks": is_image, "deepstack_visual_embeds": list(visual[1:])}
        output = self.decoder(
            inputs_embeds=embeddings,
            position_ids=positions if len(positions) == 1 else positions[:, None],
            attention_mask=embeddings.new_zeros(1, 1, 1, 1),  # A ready-made mask stops transformers building one.
            use_cache=False,
            attend=attend,
            **extra,
        )
        hidden: torch.Tensor = output.last_hidden_state[0]
        return hidden

    def logits(self, hidden: torch.Tensor) -> torch.Tensor:
        """Over the tokens that may be sampled. The sampler and the trainer must mean the same distribution."""
        logits: torch.Tensor = self.model.lm_head(hidden).float() + self.banned
        return logits
