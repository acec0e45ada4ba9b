"""The prefix tree: token sequences that share a prefix are read once, as a tree.

All nodes lie in one row of the model's input. A node's position is its depth, and it attends to
its ancestors only. So a group's prompt, a batch's system prompt and equal answers are each
computed and cached once, and gradients flow through that one copy.
"""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Self

import numpy as np
import torch

from rltrials.integrations.llm.attention import Attend, Cache, RowAttention, TreeAttention, decode
from rltrials.integrations.llm.chat import Tokens
from rltrials.integrations.llm.known_outputs import KnownOutputs, frozen_linear
from rltrials.integrations.llm.loading import Model
from rltrials.integrations.llm.packed_decoder import MOST_TOKENS, PackedDecoder

# Each is tested against the padded pass. They take any attention, and their head is one layer.
ARCHITECTURES = ("llama", "mistral", "olmo2", "qwen2", "qwen3")
_ROOT = -1


def unsupported_reason(model: Model) -> str | None:
    """Why this model cannot read a tree, if it cannot."""
    if model.config.model_type not in ARCHITECTURES:
        return f"the architecture {model.config.model_type} is none of {', '.join(ARCHITECTURES)}"
    if getattr(model.config, "sliding_window", None):
        return "the model has sliding-window attention"
    return None


class PrefixTree:
    """Remembers what it has read, so it is valid only until the weights change."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._nodes: dict[tuple[int, int], int] = {}
        """The node of each (parent, token). A tree and its forks share these numbers."""
        self._places: dict[int, int] = {}
        """Where in the cache each node lies that this tree has read."""
        self._cache: Cache = {}
        self._hidden: list[torch.Tensor] = []
        self._packed: PackedDecoder | None = None
        self._outputs: KnownOutputs | None = None
        self._sampled: KnownOutputs | None = None
        """The `_outputs` of the latest fork, for this tree's gradient pass."""

    def fork(self, packed: PackedDecoder | None = None) -> Self:
        """A tree to sample on, which leaves this one and its gradients as they are."""
        fork = copy.copy(self)
        # A cache grows by replacing its tensors, so the two can share those that exist.
        fork._places, fork._cache = dict(self._places), dict(self._cache)
        fork._hidden = list(self._hidden)
        fork._packed, fork._outputs, fork._sampled = packed, None, None
        if packed and not self._packed and any(it.requires_grad for it in self._hidden):
            fork._outputs = self._sampled = KnownOutputs()
        return fork

    def read(self, sequences: Sequence[Tokens]) -> list[np.ndarray]:
        """Run the model on whatever is new. Returns the places along each sequence."""
        known, nodes, tokens, paths = len(self._places), [], [], []
        for sequence in sequences:
            path, node = [], _ROOT
            for token in sequence:
                node = self._nodes.setdefault((node, token), len(self._nodes))
                if node not in self._places:
                    self._places[node] = len(self._places)
                    nodes.append(node)
                    tokens.append(token)
                path.append(self._places[node])
            paths.append(np.array(path, dtype=np.int64))
        if nodes:
            attend = TreeAttention(self._cache, paths, known, self._model.device)
            given = torch.from_numpy(np.stack([tokens, attend.depths])).to(self._model.device)
            self._hidden += self._run(nodes, given[0], given[1], attend).unbind()
        return paths

    def hidden(self, sequences: Sequence[Tokens], places: Sequence[Sequence[int]]) -> torch.Tensor:
        """What the head reads at each of a sequence's `places`: (all places, hidden size)."""
        paths = self.read(sequences)
        wanted = [path[place] for path, some in zip(paths, places, strict=True) for place in some]
        return torch.stack([self._hidden[place] for place in wanted])

    def head(self, hidden: torch.Tensor) -> torch.Tensor:
        """The logits: (places, vocabulary)."""
        if self._packed:
            return self._packed.head(hidden)
        return frozen_linear(self._model.get_output_embeddings(), hidden).float()

    def logits(self, sequences: Sequence[Tokens]) -> torch.Tensor:
        """Of each sequence's next token. Equal sequences go through the head once."""
        rows = {sequence: row for row, sequence in enumerate(dict.fromkeys(sequences))}
        logits = self.head(self.hidden(list(rows), [[-1]] * len(rows)))
        return logits if len(rows) == len(sequences) else logits[[rows[it] for it in sequences]]

    def _run(
        self, nodes: Sequence[int], tokens: torch.Tensor, depths: torch.Tensor, attend: Attend
    ) -> torch.Tensor:
        """The last hidden states of these nodes."""
        if self._packed and len(nodes) <= MOST_TOKENS:
            if self._outputs:
                self._outputs.add(nodes)
            return self._packed.hidden(tokens, depths, attend, self._outputs)
        sampled, self._sampled = self._sampled, None
        with sampled.replayed(nodes) if sampled and sampled.has(nodes) else nullcontext():
            return decode(self._model, tokens, depths, attend)


class Rows:
    """Sequences that go on from a tree, token by token. What they write is not added to it."""

    def __init__(self, tree: PrefixTree, sequences: Sequence[Tokens]) -> None:
        paths, nodes = tree.read(sequences), list(tree._places)
        self._tree, self._attention = tree, RowAttention(tree._cache, paths)
        self._nodes = [nodes[path[-1]] for path in paths]
        self._depths = torch.tensor([len(it) - 1 for it in sequences], device=tree._model.device)

    def keep(self, rows: Sequence[int]) -> torch.Tensor:
        """Drop all others. Returns the rows on the device."""
        index = torch.tensor(rows, device=self._depths.device)
        self._attention.keep(index)
        self._nodes, self._depths = [self._nodes[row] for row in rows], self._depths[index]
        return index

    def logits(self, tokens: Sequence[int], on_device: torch.Tensor, most: int) -> torch.Tensor:
        """Add a token to each row, of at `most` so many that are still to come."""
        tree = self._tree
        if tree._outputs:
            pairs = zip(self._nodes, tokens, strict=True)
            self._nodes = [tree._nodes.setdefault(pair, len(tree._nodes)) for pair in pairs]
        self._depths += 1
        self._attention.extend(most)
        return tree.head(tree._run(self._nodes, on_device, self._depths, self._attention))
