"""Attention for tokens that lie in one row of the model's input, but belong to several sequences.

All other layers treat each token alone, so only attention has to know which sees which.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from rltrials.integrations.llm.loading import Model

Attend = Callable[[Any, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
"""From a layer's attention module and the queries, keys and values of the new tokens to what they
see. Each tensor is (tokens, heads, size)."""
Cache = dict[int, tuple[torch.Tensor, torch.Tensor]]
"""Each layer's keys and values, in that shape."""

GATHER_COST = 16
"""Copying a key takes about as long as this many queries take to read it."""
WORTH_SHARING = 2**16
"""Numbers in one layer's keys. With fewer copies saved, the further steps cost more."""
_NAME = "rltrials"


def _attention(module: Any, *given: Any, attend: Attend, **_: Any) -> tuple[torch.Tensor, None]:
    return attend(module, *(part[0].transpose(0, 1) for part in given[:3]))[None], None


transformers.AttentionInterface.register(_NAME, _attention)


def decode(
    model: Model, tokens: torch.Tensor, depths: torch.Tensor, attend: Attend
) -> torch.Tensor:
    """The last hidden states of the tokens, through the model's own layers."""
    decoder = model.get_decoder()
    usual, decoder.config._attn_implementation = decoder.config._attn_implementation, _NAME
    try:
        output = decoder(tokens[None], position_ids=depths[None], use_cache=False, attend=attend)
    finally:
        decoder.config._attn_implementation = usual
    return output.last_hidden_state[0]


class TreeAttention:
    """Lets each new token see its ancestors, and adds its key and value to the cache.

    `paths` have each sequence's places in the cache, where the new tokens start at `known`. One
    mask over the whole tree suits many short branches. Otherwise each sequence gets a row, so
    that attention never costs more than it does without a tree.
    """

    def __init__(
        self, cache: Cache, paths: Sequence[np.ndarray], known: int, device: torch.device
    ) -> None:
        self._cache = cache
        branches, total = [], known  # Each path with new tokens, and the depth of the first.
        for path in paths:
            if len(path) and path[-1] >= total:
                branches.append((path, int(path.searchsorted(total))))
                total = int(path[-1]) + 1
        self.depths = np.concatenate([np.arange(start, len(path)) for path, start in branches])
        length = max(len(path) for path, _ in branches)
        width = max(len(path) - start for path, start in branches)
        causal = 2 * width >= length  # A causal kernel skips half of the pairs, and needs no mask.
        by_rows = len(branches) * length * (min(width, length / 2) + GATHER_COST)
        self._rows: list[torch.Tensor] = []
        mask: np.ndarray | None
        if (total - known) * total <= by_rows and not (causal and len(branches) == 1):
            mask = _tree_mask(branches, known, total)
        else:
            *rows, mask = _rows(branches, known, length, None if causal else width)
            self._rows = [torch.from_numpy(index).to(device) for index in rows]
        self._mask = None if mask is None else torch.from_numpy(mask).to(device)

    def __call__(
        self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
    ) -> torch.Tensor:
        if earlier := self._cache.get(module.layer_idx):
            key, value = torch.cat([earlier[0], key]), torch.cat([earlier[1], value])
        self._cache[module.layer_idx] = key, value
        parts = [query[None], key[None], value[None]]
        if self._rows:
            queries, keys, back = self._rows
            parts = [_take(query, queries), _take(key, keys), _take(value, keys)]
        seen, _ = sdpa_attention_forward(
            module, *(part.transpose(1, 2) for part in parts), self._mask, scaling=module.scaling
        )
        return _take(seen.flatten(0, 1), back) if self._rows else seen[0]


def _tree_mask(branches: Sequence[tuple[np.ndarray, int]], known: int, total: int) -> np.ndarray:
    mask = np.zeros((total - known, total), dtype=bool)
    for path, start in branches:
        mask[np.ix_(path[start:] - known, path)] = path <= path[start:, None]
    return mask[None, None]


def _rows(
    branches: Sequence[tuple[np.ndarray, int]], known: int, length: int, width: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    """Each row's queries and keys, where each new token lies among the queries, and their mask.

    Without a `width`, a query stands at its own depth. Padding repeats a token, and is dropped.
    """
    queries = np.zeros((len(branches), width or length), dtype=np.int64)
    keys, back = np.zeros((len(branches), length), dtype=np.int64), []
    for row, (path, start) in enumerate(branches):
        columns = np.arange(len(path) - start) + (0 if width else start)
        queries[row, columns], keys[row, : len(path)] = path[start:] - known, path
        back.append(row * queries.shape[1] + columns)
    if width is None:
        return queries, keys, np.concatenate(back), None
    depths = np.array([start for _, start in branches])[:, None] + np.arange(width)
    return queries, keys, np.concatenate(back), np.arange(length) <= depths[:, None, :, None]


def _take(tokens: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    return tokens.index_select(0, index.flatten()).unflatten(0, index.shape)


class RowAttention:
    """For writing: each step adds one token to every row, in place, and reads each key once.

    The rows start as the `paths` through a tree's cache, padded on the left. On a CPU, where
    the time goes to fetching keys, a long start that all have is kept once.
    """

    def __init__(self, cache: Cache, paths: Sequence[np.ndarray]) -> None:
        first = cache[0][0]
        shortest = min(map(len, paths))
        common = int((np.ptp([path[:shortest] for path in paths], axis=0) == 0).sum())
        saved = common * (len(paths) - 1) * first[0].numel()
        if first.device.type != "cpu" or first.dtype != torch.float32 or saved < WORTH_SHARING:
            common = 0
        self._length = max(map(len, paths)) - common
        places = np.array(
            [np.pad(it[common:], (self._length + common - len(it), 0)) for it in paths]
        )
        own, start = (torch.from_numpy(it).to(first.device) for it in (places, paths[0][:common]))
        self._own = {
            layer: [_take(part, own).transpose(1, 2) for part in parts]
            for layer, parts in cache.items()
        }
        self._shared = {
            layer: [part[start].transpose(0, 1).contiguous() for part in parts]
            for layer, parts in (cache.items() if common else ())
        }
        self._mask: torch.Tensor | None = None
        if shortest < self._length + common:
            padding = np.array([self._length + common - len(path) for path in paths])
            padded = np.arange(self._length) < padding[:, None, None, None]
            self._mask = torch.from_numpy(np.where(padded, -np.inf, 0).astype("f")).to(first)

    def extend(self, most: int) -> None:
        """Make room for one more token. At `most` so many are still to come."""
        if self._length == self._own[0][0].shape[2]:
            more = min(most, max(self._length // 2, 64))
            for parts in self._own.values():
                parts[:] = [torch.nn.functional.pad(part, (0, 0, 0, more)) for part in parts]
            if self._mask is not None:
                self._mask = torch.nn.functional.pad(self._mask, (0, more))
        self._length += 1

    def keep(self, rows: torch.Tensor) -> None:
        for parts in self._own.values():
            parts[:] = [part.index_select(0, rows) for part in parts]
        self._mask = None if self._mask is None else self._mask.index_select(0, rows)

    def __call__(
        self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
    ) -> torch.Tensor:
        keys, values = (part[:, :, : self._length] for part in self._own[module.layer_idx])
        keys[:, :, -1], values[:, :, -1] = key, value
        mask = None if self._mask is None else self._mask[..., : self._length]
        # The query heads that share a key head are further queries of it, so no key is copied.
        rows = query.unflatten(1, (key.shape[1], -1))
        if not self._shared:
            seen = scaled_dot_product_attention(rows, keys, values, mask, scale=module.scaling)
            return seen.flatten(1, 2)
        first_keys, first_values = self._shared[module.layer_idx]
        rows = rows * module.scaling
        scores = rows @ keys.mT if mask is None else rows @ keys.mT + mask
        first = torch.einsum("bhqd,hkd->bhqk", rows, first_keys)
        weights = torch.cat([first, scores], -1).softmax(-1)
        first, later = weights.split([first.shape[-1], self._length], -1)
        return (torch.einsum("bhqk,hkd->bhqd", first, first_values) + later @ values).flatten(1, 2)
