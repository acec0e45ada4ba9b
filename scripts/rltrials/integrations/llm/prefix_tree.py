"""The prefix tree: token sequences that share a prefix are read once, as a tree.

All nodes lie in one row of the model's input. A node's position is its depth, and a mask lets it
attend to its ancestors only. So a group's prompt, a batch's system prompt and equal answers are
each computed and cached once, and gradients flow through that one copy.
"""

import copy
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import count, islice
from typing import Self

import numpy as np
import torch
import transformers

from rltrials.integrations.llm.chat import Tokens
from rltrials.integrations.llm.known_outputs import KnownOutputs
from rltrials.integrations.llm.loading import Model
from rltrials.integrations.llm.packed_decoder import MOST_TOKENS, PackedDecoder

# Each is tested against the padded pass. They take any mask, and their head is one linear layer.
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
        """The node of each (parent, token), numbered in the order of the cache."""
        self._cache = transformers.DynamicCache()
        self._hidden: dict[int, torch.Tensor] = {}
        self._packed: PackedDecoder | None = None
        self._outputs: KnownOutputs | None = None
        self._fork: PrefixTree | None = None
        """The latest fork, if it keeps its `_outputs` for this tree's gradient pass."""

    def fork(self, packed: PackedDecoder | None = None) -> Self:
        """A tree to sample on, which leaves this one and its gradients as they are."""
        fork = copy.copy(self)
        fork._nodes, fork._hidden = dict(self._nodes), dict(self._hidden)
        fork._packed, fork._outputs, fork._fork = packed, None, None
        trains = any(hidden.requires_grad for hidden in self._hidden.values())
        if packed and trains and not self._packed:
            fork._outputs, self._fork = KnownOutputs(), fork
        fork._cache = copy.copy(self._cache)
        # A cache grows by replacing its tensors, so the two can share those that exist.
        fork._cache.layers = [copy.copy(layer) for layer in self._cache.layers]
        return fork

    def read(self, sequences: Sequence[Tokens]) -> list[list[int]]:
        """Run the model on whatever is new. Returns the nodes along each sequence."""
        known = len(self._nodes)
        paths = [self._insert(sequence) for sequence in sequences]
        if len(self._nodes) > known:
            self._encode(paths, known)
        return paths

    def hidden(self, sequences: Sequence[Tokens], places: Sequence[Sequence[int]]) -> torch.Tensor:
        """What the head reads at each of a sequence's `places`: (all places, hidden size)."""
        paths = self.read(sequences)
        wanted = [path[place] for path, some in zip(paths, places, strict=True) for place in some]
        return torch.stack([self._hidden[node] for node in wanted])

    def head(self, hidden: torch.Tensor) -> torch.Tensor:
        """The logits: (places, vocabulary)."""
        head = self._packed.head if self._packed else self._model.get_output_embeddings()
        return head(hidden).float()

    def logits(self, sequences: Sequence[Tokens]) -> torch.Tensor:
        """Of each sequence's next token. Equal sequences go through the head once."""
        rows = {sequence: row for row, sequence in enumerate(dict.fromkeys(sequences))}
        logits = self.head(self.hidden(list(rows), [[-1]] * len(rows)))
        return logits if len(rows) == len(sequences) else logits[[rows[it] for it in sequences]]

    def _insert(self, sequence: Tokens) -> list[int]:
        path, node = [], _ROOT
        for token in sequence:
            node = self._nodes.setdefault((node, token), len(self._nodes))
            path.append(node)
        return path

    def _encode(self, paths: list[list[int]], known: int) -> None:
        tokens = [token for _, token in islice(self._nodes, known, None)]
        depths = torch.zeros(len(tokens), dtype=torch.long)
        mask = torch.full((len(tokens), len(self._nodes)), -torch.inf, dtype=self._model.dtype)
        unseen = set(range(known, len(self._nodes)))
        for path in paths:
            nodes, depth = torch.from_numpy(np.array(path)), len(path) - 1
            while depth >= 0 and path[depth] in unseen:
                unseen.remove(path[depth])
                row = path[depth] - known
                depths[row] = depth
                mask[row].index_fill_(0, nodes[: depth + 1], 0)
                depth -= 1
        if self._packed and len(tokens) <= MOST_TOKENS:
            outputs = self._outputs
            hidden = self._packed.hidden(torch.tensor(tokens), depths, mask, self._cache, outputs)
            if outputs:
                outputs.rows |= zip(range(known, len(self._nodes)), count(len(outputs.rows)))
        else:
            with self._replaying_fork(known):
                hidden = self._decode(tokens, depths, mask)
        self._hidden.update(enumerate(hidden.unbind(), start=known))

    def _replaying_fork(self, known: int) -> AbstractContextManager[None]:
        """If sampling has been through all the new nodes, take its linear layers' outputs."""
        fork, self._fork = self._fork, None
        if fork is None or fork._outputs is None:
            return nullcontext()
        theirs: dict[int, int] = {}  # The two trees number their new nodes in different orders.
        for (parent, token), node in islice(self._nodes.items(), known, None):
            same = fork._nodes.get((theirs.get(parent, parent), token))
            if same is None or same not in fork._outputs.rows:
                return nullcontext()
            theirs[node] = same
        return fork._outputs.replayed(list(theirs.values()))

    def _decode(self, tokens: list[int], depths: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        device = self._model.device
        output = self._model.get_decoder()(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=depths[None].to(device),
            attention_mask=mask[None, None].to(device),
            cache=self._cache,
            use_cache=True,
        )
        return output.last_hidden_state[0]
