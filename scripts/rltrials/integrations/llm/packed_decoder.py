"""Reads a few new tokens quickly on a CPU, where the time goes to fetching weights from memory.

Most models are published in 16 bits, so their fp32 weights fit in 16 bits without loss. FBGEMM
fetches them in that form and still computes in fp32. The layers are spelt out here because a step
through transformers and peft spends as long in Python as in arithmetic.
"""

import math
from typing import Any

import torch
from torch.nn import functional

from rltrials.integrations.llm.attention import Attend
from rltrials.integrations.llm.known_outputs import KnownOutputs, adapter_of
from rltrials.integrations.llm.loading import Model, is_plain

# Each is tested against transformers' own pass.
ARCHITECTURES = ("llama", "mistral", "qwen2", "qwen3")
MOST_TOKENS = 64
"""With more at once, arithmetic takes the time, and torch's own kernels are as fast."""
SHORTEST_ANSWER = 4
"""In tokens. With fewer, the time goes to the prompts, and packing costs more than it saves."""


def can_pack(model: Model) -> bool:
    return (
        model.config.model_type in ARCHITECTURES
        and model.device.type == "cpu"
        and is_plain(model)
        and "fbgemm" in torch.backends.quantized.supported_engines
        and all(
            weight.dtype == torch.float32 and _fits_16_bits(weight)
            for name, weight in model.named_parameters()
            if weight.ndim == 2 and "lora_" not in name
        )
    )


def _fits_16_bits(weight: torch.Tensor) -> bool:
    scale = _scale(weight)
    # What is left over is below fp32's own rounding of the larger weights.
    return all(
        float((rows.half() - rows).abs().max()) <= 2**-24
        for rows in (part.detach() * scale for part in weight.split(1024))
    )


def _scale(weight: torch.Tensor) -> float:
    """The power of two that lifts the weights to the top of fp16's range, so that none vanish."""
    low, high = weight.detach().aminmax()
    return 2.0 ** (15 - math.frexp(max(-float(low), float(high)))[1])


class _Linear:
    """Linear layers that have the same input, as one."""

    def __init__(self, *layers: Any) -> None:
        self._layers = layers
        self.sizes = [len(layer.weight) for layer in layers]
        weight = torch.cat([layer.weight for layer in layers])
        self._scale = _scale(weight)
        bias = None
        if layers[0].bias is not None:
            bias = torch.cat([layer.bias for layer in layers]) * self._scale
        self._packed = torch.ops.quantized.linear_prepack_fp16(weight.mul_(self._scale), bias)
        self._adapter: tuple[torch.Tensor, torch.Tensor] | None = None

    def read_adapter(self) -> None:
        downs, ups = [], []
        for layer, size in zip(self._layers, self.sizes, strict=True):
            if adapter := adapter_of(layer):
                down, up, scale = adapter
                downs.append(down)
                ups.append(up.T * scale)
            else:
                ups.append(torch.empty(0, size))
        self._adapter = (torch.cat(downs).T, torch.block_diag(*ups)) if downs else None

    def __call__(self, inputs: torch.Tensor, known: KnownOutputs | None = None) -> torch.Tensor:
        outputs = torch.ops.quantized.linear_dynamic_fp16.default(inputs, self._packed)
        if self._adapter is None:
            outputs.div_(self._scale)
        else:
            down, up = self._adapter
            outputs.addmm_(inputs @ down, up, beta=1 / self._scale)
        if known:
            known.blocks[self._layers].append(outputs)
        return outputs


class _Layer:
    def __init__(self, layer: Any) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self.linears = (
            _Linear(attention.q_proj, attention.k_proj, attention.v_proj),
            _Linear(attention.o_proj),
            _Linear(mlp.gate_proj, mlp.up_proj),
            _Linear(mlp.down_proj),
        )
        self._norms = (layer.input_layernorm, layer.post_attention_layernorm)
        self._attention, self._activation = attention, mlp.act_fn
        self._norms_heads = hasattr(attention, "q_norm")

    def __call__(
        self,
        hidden: torch.Tensor,
        rotation: tuple[torch.Tensor, torch.Tensor],
        attend: Attend,
        known: KnownOutputs | None,
    ) -> torch.Tensor:
        project, mix, expand, shrink = self.linears
        attention, count = self._attention, len(hidden)
        size = attention.head_dim
        heads = project(_norm(hidden, self._norms[0]), known).view(count, -1, size)
        heads = heads.clone()  # It is changed in place.
        query, key, value = heads.split_with_sizes([width // size for width in project.sizes], 1)
        if self._norms_heads:
            query.copy_(_norm(query, attention.q_norm))
            key.copy_(_norm(key, attention.k_norm))
        _rotate(heads[:, : -value.shape[1]], *rotation)
        seen = attend(attention, query, key, value).reshape(count, -1)
        hidden = hidden + mix(seen, known)
        gate, up = expand(_norm(hidden, self._norms[1]), known).chunk(2, -1)
        return hidden + shrink(self._activation(gate) * up, known)


def _norm(hidden: torch.Tensor, norm: Any) -> torch.Tensor:
    return functional.rms_norm(hidden, hidden.shape[-1:], norm.weight, norm.variance_epsilon)


def _rotate(heads: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> None:
    """In place. `sin` has its first half negated."""
    swapped = heads.roll(heads.shape[-1] // 2, -1)
    heads.mul_(cos).addcmul_(swapped, sin)


class PackedDecoder:
    """Gives no gradients. Call `read_adapter` before use, and whenever the adapter has changed."""

    def __init__(self, model: Model) -> None:
        self._decoder = model.get_decoder()
        self._layers = [_Layer(layer) for layer in self._decoder.layers]
        self.head = _Linear(model.get_output_embeddings())

    def read_adapter(self) -> None:
        for layer in self._layers:
            for linear in layer.linears:
                linear.read_adapter()

    @torch.inference_mode()
    def hidden(
        self,
        tokens: torch.Tensor,
        depths: torch.Tensor,
        attend: Attend,
        known: KnownOutputs | None,
    ) -> torch.Tensor:
        """The last hidden states of new tokens."""
        decoder = self._decoder
        hidden = decoder.embed_tokens(tokens)
        cos, sin = decoder.rotary_emb(hidden, position_ids=depths[:, None])
        sin[..., : sin.shape[-1] // 2].neg_()
        for layer in self._layers:
            hidden = layer(hidden, (cos, sin), attend, known)
        return _norm(hidden, decoder.norm)
