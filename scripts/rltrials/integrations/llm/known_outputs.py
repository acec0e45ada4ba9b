"""What the linear layers gave during sampling, so that the gradient pass need not compute it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch


def adapter_of(layer: Any) -> tuple[torch.Tensor, torch.Tensor, float] | None:
    """The layer adds `scale * inputs @ down.T @ up.T` to its frozen output. Gives those three."""
    if not hasattr(layer, "lora_A"):
        return None
    (name,) = layer.active_adapters
    return layer.lora_A[name].weight, layer.lora_B[name].weight, layer.scaling[name]


class KnownOutputs:
    """Valid only until the weights change."""

    def __init__(self) -> None:
        self._rows: dict[int, int] = {}
        """The row of each of a prefix tree's nodes."""
        self._count = 0
        self.blocks: dict[tuple[Any, ...], list[torch.Tensor]] = defaultdict(list)
        """For layers that have the same input, their outputs side by side."""

    def add(self, nodes: Sequence[int]) -> None:
        """The next blocks are of these nodes."""
        self._rows.update((node, row) for row, node in enumerate(nodes, self._count))
        self._count += len(nodes)

    def has(self, nodes: Sequence[int]) -> bool:
        return all(node in self._rows for node in nodes)

    @contextmanager
    def replayed(self, nodes: Sequence[int]) -> Iterator[None]:
        """For one pass over these nodes, the layers return what they gave before."""
        rows, replaced = torch.tensor([self._rows[node] for node in nodes]), []
        try:
            while self.blocks:
                layers, blocks = self.blocks.popitem()
                parts = torch.cat(blocks).split([len(layer.weight) for layer in layers], -1)
                for layer, part in zip(layers, parts, strict=True):
                    layer.forward = partial(_replay, layer, [part.index_select(0, rows)])
                    replaced.append(layer)
            yield
        finally:
            for layer in replaced:
                del layer.forward


def frozen_linear(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    """`layer(inputs)`, by the quicker product where the layer is no more than that."""
    plain = type(layer) is torch.nn.Linear and layer.bias is None
    if not (plain and _takes_onednn(inputs) and not layer.weight.requires_grad):
        return layer(inputs)
    outputs = _product(inputs.detach(), layer.weight)
    return _KnownLinear.apply(inputs, outputs, layer.weight, None, None, 0.0)


def _takes_onednn(inputs: torch.Tensor) -> bool:
    """torch's own product is MKL's, which on AMD's processors is half as fast with many rows."""
    many = inputs.is_cpu and inputs.dtype == torch.float32 and len(inputs) >= 32
    return many and torch.backends.mkldnn.is_available()


def _product(inputs: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """`inputs @ weight.T`."""
    if not _takes_onednn(inputs):
        return inputs @ weight.T
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], "")


def _replay(layer: Any, known: list[torch.Tensor], inputs: torch.Tensor) -> torch.Tensor:
    adapter = adapter_of(layer) or (None, None, 0.0)
    return _KnownLinear.apply(inputs.squeeze(0), known.pop(), layer.weight, *adapter)[None]


class _KnownLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Any) -> torch.Tensor:
        inputs, known, weight, down, up, context.scale = arguments
        context.save_for_backward(inputs, weight, down, up)
        return known

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        inputs, weight, down, up = context.saved_tensors
        of_inputs = _product(gradient, weight.T)
        if down is None:
            return of_inputs, None, None, None, None, None
        middle = gradient @ up * context.scale
        of_up = gradient.T @ (inputs @ down.T * context.scale)
        return of_inputs.addmm_(middle, down), None, None, middle.T @ inputs, of_up, None
