"""Frozen layers through oneDNN, in float32 or bfloat16, which on some CPUs is far faster than torch's default.

Its operators are private to torch and not in every build, so each is used only once a trial shows it right and fast.
"""

import os
import timeit
from functools import cache
from typing import Any

import torch
from torch import nn

# oneDNN compiles a kernel for each number of rows, and by default keeps 1,024 of them, half a gigabyte.
for _cache_size in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_cache_size, "96")

FEW_ROWS = 32
MANY_ROWS = 256
"""Products the size of a decode step and of a prompt. On AMD's Zen 3, oneDNN wins the first and loses the second."""


def _product(inputs: torch.Tensor, weight: torch.Tensor, bias: Any = None, gelu: bool = False) -> torch.Tensor:
    name, form = ("gelu", "tanh") if gelu else ("none", "")
    result: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight, bias, name, [], form)
    return result


def _pack(weight: torch.Tensor, rows: int = 64) -> torch.Tensor:
    """The weight in the layout that suits inputs of about this many rows."""
    packed: torch.Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), rows)
    return packed


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: torch.Tensor, layer: "PackedLinear") -> torch.Tensor:
        ctx.layer = layer
        return layer.product(inputs)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return _product(gradient, ctx.layer.packed(transposed=True, dtype=gradient.dtype)), None


class PackedLinear(nn.Linear):
    """Keeps a copy of its weight in oneDNN's layout. After changing the weight, call `accelerate` again."""

    copies: dict[tuple[bool, torch.dtype], torch.Tensor]

    def packed(self, transposed: bool = False, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        if (transposed, dtype) not in self.copies:
            weight = self.weight.T if transposed else self.weight
            self.copies[transposed, dtype] = _pack(weight.to(dtype))
        return self.copies[transposed, dtype]

    def product(self, inputs: torch.Tensor) -> torch.Tensor:
        bias = None if self.bias is None else self.bias.to(inputs.dtype)
        return _product(inputs, self.packed(dtype=inputs.dtype), bias)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if self.weight.requires_grad or inputs.device.type != "cpu" or self.weight.dtype != torch.float32:
            return super().forward(inputs)
        if torch.is_autocast_enabled("cpu"):
            inputs = inputs.to(torch.get_autocast_dtype("cpu"))
        elif inputs.numel() >= MANY_ROWS * self.in_features and relative_time(torch.float32, MANY_ROWS) > 1:
            return super().forward(inputs)
        if inputs.requires_grad and torch.is_grad_enabled():
            result: torch.Tensor = _FrozenProduct.apply(inputs, self)
            return result
        return self.product(inputs)


def accelerate(model: nn.Module) -> None:
    """Turn the model's large linear layers into packed ones, in place, if that pays on this CPU."""
    for layer in model.modules():
        is_large = type(layer) in (nn.Linear, PackedLinear) and min(layer.weight.shape) >= 64  # type: ignore[arg-type]
        if is_large and layer.weight.device.type == "cpu" and relative_time(torch.float32, FEW_ROWS) < 1.1:
            layer.__class__ = PackedLinear
            layer.copies = {}  # type: ignore[assignment]


def bfloat16_pays(tower: Any, side: int) -> bool:
    """Having bfloat16 is not enough: AMD's Zen 4 is twice as fast in it, and a Xeon without AMX is slower."""
    config = tower.config
    is_large = (side // config.patch_size) ** 2 * config.hidden_size >= 1024 * 512  # A small tower stays exact.
    return is_large and config.hidden_act == "gelu_pytorch_tanh" and relative_time(torch.bfloat16, MANY_ROWS) < 0.8


@cache
def relative_time(dtype: torch.dtype, rows: int) -> float:
    """oneDNN's time for a product of these rows and type, over torch's in float32. Infinite if it fails or is wrong."""
    columns, outputs = (576, 1536) if rows == FEW_ROWS else (768, 768)
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(rows, columns, generator=generator)
    weight = torch.randn(outputs, columns, generator=generator)
    try:
        if dtype == torch.bfloat16 and not torch.cpu._is_avx512_bf16_supported():
            return torch.inf
        packed = _pack(weight.to(dtype), max(rows, 64))
        ways = (lambda: _product(inputs.to(dtype), packed), lambda: inputs @ weight.T)
        if not torch.allclose(ways[0]().float(), ways[1](), atol=1e-3 if dtype == torch.float32 else 1):
            return torch.inf
    except (AttributeError, RuntimeError, NotImplementedError):
        return torch.inf
    ours, torchs = (min(timeit.repeat(way, number=1, repeat=15)) for way in ways)
    return ours / torchs


class HalfTower:
    """SmolVLM's vision tower with its products in bfloat16. Its features come within about 2% of those in float32."""

    def __init__(self, tower: Any) -> None:
        self.tower = tower
        self.weights = {
            layer: (_pack(layer.weight.bfloat16(), 1024), layer.bias.detach().bfloat16())
            for layer in tower.encoder.modules()
            if isinstance(layer, nn.Linear)
        }

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        """From [1, 3, side, side] to the last hidden state [1, patches, width]. Sums and norms stay in float32."""
        patches = pixels.shape[-1] // self.tower.config.patch_size
        hidden = self.tower.embeddings(pixels, torch.ones(1, patches, patches, dtype=torch.bool))[0]
        hidden = hidden.float().contiguous()
        for layer in self.tower.encoder.layers:
            hidden += self._attention(layer.self_attn, _normalised(hidden, layer.layer_norm1).bfloat16())
            inner = self._linear(layer.mlp.fc1, _normalised(hidden, layer.layer_norm2), gelu=True)
            hidden += self._linear(layer.mlp.fc2, inner)
        return _normalised(hidden, self.tower.post_layernorm)[None].to(pixels.dtype)

    def _attention(self, module: Any, inputs: torch.Tensor) -> torch.Tensor:
        query, key, value = (
            self._linear(projection, inputs).unflatten(1, (module.num_heads, -1)).transpose(0, 1).contiguous()
            for projection in (module.q_proj, module.k_proj, module.v_proj)
        )  # [heads, patches, size]
        query *= module.scale
        key -= key.mean(dim=1, keepdim=True)  # The softmax is the same, and small scores lose less to rounding.
        # One head's scores fit the CPU's cache. Torch's fused kernel gains nothing from bfloat16 here.
        heads = [(query[head] @ key[head].T).softmax(dim=-1) @ value[head] for head in range(module.num_heads)]
        return self._linear(module.out_proj, torch.cat(heads, dim=1))

    def _linear(self, layer: nn.Linear, inputs: torch.Tensor, gelu: bool = False) -> torch.Tensor:
        return _product(inputs.bfloat16(), *self.weights[layer], gelu)


def _normalised(hidden: torch.Tensor, norm: nn.LayerNorm) -> torch.Tensor:
    return nn.functional.layer_norm(hidden, norm.normalized_shape, norm.weight.float(), norm.bias.float(), norm.eps)
