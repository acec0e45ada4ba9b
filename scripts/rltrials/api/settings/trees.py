"""Nested mappings, such as settings: their leaves, and where two of them differ."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

Keys = tuple[Any, ...]
"""The way from the top of a tree to a place in it."""


def leaves(
    tree: Mapping[Any, Any], is_leaf: Callable[[Mapping[Any, Any]], bool] = lambda _: False
) -> Iterator[tuple[Keys, Any]]:
    """Each value that is no mapping, and each mapping that `is_leaf` keeps whole."""
    for key, value in tree.items():
        if isinstance(value, Mapping) and not is_leaf(value):
            for inner, leaf in leaves(value, is_leaf):
                yield (key, *inner), leaf
        else:
            yield (key,), value


def flatten(tree: Mapping[Any, Any]) -> dict[str, Any]:
    """The leaves, under dotted keys such as `learner.gamma`."""
    return {".".join(map(str, keys)): value for keys, value in leaves(tree)}


def without(tree: Any, unwanted: frozenset[Keys], keys: Keys = ()) -> Any:
    """A copy that lacks some keys of its mappings, also of those within lists."""
    if isinstance(tree, list):
        return [without(item, unwanted, (*keys, index)) for index, item in enumerate(tree)]
    if isinstance(tree, dict):
        kept = (key for key in tree if (*keys, key) not in unwanted)
        return {key: without(tree[key], unwanted, (*keys, key)) for key in kept}
    return tree


class Mismatch(NamedTuple):
    """A place where two trees differ. A tree that lacks it counts as having None there."""

    keys: Keys
    before: Any
    after: Any
    added: bool = False
    """Only the second tree has it, though perhaps as None."""

    @property
    def place(self) -> str:
        """Such as `comparisons[0].verdict`."""
        parts = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys)
        return "".join(parts).lstrip(".")


def mismatches(
    before: Any, after: Any, by_item: bool = False, keys: Keys = ()
) -> Iterator[Mismatch]:
    """With `by_item`, lists of the same length are compared item by item, and not whole."""
    if by_item and _is_list(before) and _is_list(after) and len(before) == len(after):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            if key in before:
                yield from mismatches(before[key], after.get(key), by_item, (*keys, key))
            else:
                yield Mismatch((*keys, key), None, after[key], added=True)
    elif before != after:
        yield Mismatch(keys, before, after)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)
