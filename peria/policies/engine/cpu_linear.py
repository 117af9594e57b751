"""Frozen float32 linear layers through oneDNN, which on some CPUs is far faster than torch's default."""

import os
import time
from functools import cache
from typing import Any

import torch
from torch import nn

# oneDNN compiles a kernel for each number of rows, and by default keeps 1,024 of them, half a gigabyte.
for _cache_size in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_cache_size, "96")


def _product(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    result: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight, bias, "none", [], "")
    return result


def _pack(weight: torch.Tensor) -> torch.Tensor:
    packed: torch.Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), 64)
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
        if inputs.requires_grad and torch.is_grad_enabled():
            result: torch.Tensor = _FrozenProduct.apply(inputs, self)
            return result
        return self.product(inputs)


def accelerate(model: nn.Module) -> None:
    """Turn the model's large linear layers into packed ones, in place, if that pays on this CPU."""
    for layer in model.modules():
        is_large = type(layer) in (nn.Linear, PackedLinear) and min(layer.weight.shape) >= 64  # type: ignore[arg-type]
        if is_large and layer.weight.device.type == "cpu" and is_faster():
            layer.__class__ = PackedLinear
            layer.copies = {}  # type: ignore[assignment]


@cache
def is_faster() -> bool:
    """These operators are private to torch and not in every build, so they must first show themselves right."""
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(32, 576, generator=generator)
    weight = torch.randn(1536, 576, generator=generator)

    def seconds(product: Any, matrix: torch.Tensor) -> float:
        times = []
        for _ in range(15):
            start = time.perf_counter()
            product(inputs, matrix)
            times.append(time.perf_counter() - start)
        return min(times)

    try:
        packed = _pack(weight)
        is_right = torch.allclose(_product(inputs, packed), inputs @ weight.T, atol=1e-3)
        return is_right and seconds(_product, packed) < 1.1 * seconds(nn.functional.linear, weight)
    except (AttributeError, RuntimeError, NotImplementedError):
        return False
