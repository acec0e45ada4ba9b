"""Named numbers in a game's memory, and conditions on them."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import BeforeValidator, Field, model_validator

from rltrials import Count, Natural, NonNegative, Settings


def _refuse_bare_hex(given: object) -> object:
    """RAM maps write D16C or $D16C. Without 0x, 9800 would be taken for a decimal number."""
    if digits := re.fullmatch(r"\$?([89A-F][0-9A-F]{3})h?", str(given), re.IGNORECASE):
        raise ValueError(f"write {given!r} as 0x{digits[1]}")
    return given


Address = Annotated[Natural, Field(ge=0x8000, le=0xFFFF), BeforeValidator(_refuse_bare_hex)]
"""In RAM. The lower half of the address space is the ROM."""
Values = dict[str, int]
"""Every variable and flag of a game, by name, at one moment."""


class Memory(Protocol):
    """The 64 KiB address space: PyBoy's, or plain bytes."""

    def __getitem__(self, where: Any, /) -> Any: ...


Reader = Callable[[Memory], int]


class Memo(dict[Hashable, Any]):
    """Results by what they depend on. An agent keeps meeting the same few moments of a game."""

    def keep(self, key: Hashable, result: Any) -> Any:
        if len(self) == 2048:
            self.clear()
        self[key] = result
        return result


class Variable(Settings):
    """A number in memory."""

    address: Address
    """Of its first byte, from 0x8000 to 0xFFFF."""
    size: Count = 1
    """In bytes."""
    encoding: Literal["big_endian", "little_endian", "bcd"] = "big_endian"
    """`bcd` is two decimal digits a byte, the highest first."""
    mask: Count | None = None
    """Keep only these bits, where they are."""
    count: Annotated[Natural, Field(le=0xFF)] | None = None
    """The number is how many of the bytes equal this, such as cursors among a screen's tiles."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.address + self.size > 0x10000:
            raise ValueError(f"{self.size} bytes from 0x{self.address:X} run past 0xFFFF")
        if self.mask and (self.encoding == "bcd" or self.mask.bit_length() > 8 * self.size):
            raise ValueError(f"the mask 0x{self.mask:X} does not fit this size and encoding")
        if self.count is not None and (self.mask or self.encoding != "big_endian"):
            raise ValueError("count compares whole bytes, so it takes no mask and no encoding")
        return self

    def reader(self) -> Reader:
        address, mask = self.address, self.mask or -1
        span = slice(address, address + self.size)
        if (byte := self.count) is not None:
            return lambda memory: memory[span].count(byte)
        if self.encoding == "bcd":
            return lambda memory: _decimal(bytes(memory[span]))
        if self.size == 1:
            return lambda memory: memory[address] & mask
        order: Literal["big", "little"] = "big" if self.encoding == "big_endian" else "little"
        return lambda memory: int.from_bytes(memory[span], order) & mask


def _decimal(packed: bytes) -> int:
    number = 0
    for byte in packed:
        number = 100 * number + 10 * (byte >> 4) + (byte & 15)
    return number


class Flag(Settings):
    """One bit that marks an event of the story."""

    address: Address
    """Of the byte that holds it."""
    bit: Annotated[Natural, Field(le=7)]
    """0 is the lowest."""
    reward: NonNegative = 1.0
    """The reward when an episode first sets it."""

    def reader(self) -> Reader:
        address, bit = self.address, self.bit
        return lambda memory: memory[address] >> bit & 1


class Expected(Settings):
    """What a value should be. A number or a list is short for `one_of`, and true for 1."""

    one_of: Annotated[list[Natural], Field(min_length=1)] | None = None
    """The values that will do."""
    min: Natural = 0
    """The least that will do."""
    max: Natural | None = None
    """The most that will do."""

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return given
        if isinstance(given, bool):
            given = int(given)
        return {"one_of": given if isinstance(given, list) else [given]}

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.one_of is None and self.max is None and not self.min:
            raise ValueError("give a value, a list of values, or a min or max that excludes some")
        if self.max is not None and self.max < self.min:
            raise ValueError(f"min {self.min} is above max {self.max}")
        return self

    def allows(self, value: int) -> bool:
        if self.one_of is not None and value not in self.one_of:
            return False
        return self.min <= value and (self.max is None or value <= self.max)

    def __str__(self) -> str:
        parts = [" or ".join(map(str, self.one_of))] if self.one_of else []
        parts += [f"at least {self.min}"] if self.min else []
        parts += [f"at most {self.max}"] if self.max is not None else []
        return " and ".join(parts)


Condition = dict[str, Expected]
"""Holds when every named variable or flag is as expected."""


def holds(condition: Mapping[str, Expected], values: Values) -> bool:
    for name, expected in condition.items():  # noqa: SIM110 (`all` takes twice as long)
        if not expected.allows(values[name]):
            return False
    return True


def mismatches(condition: Mapping[str, Expected], values: Values) -> str:
    return "; ".join(
        f"{name} is {values[name]}, expected {expected}"
        for name, expected in condition.items()
        if not expected.allows(values[name])
    )
