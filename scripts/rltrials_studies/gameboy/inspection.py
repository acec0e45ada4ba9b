"""What a save state or a dump of work RAM holds, in the terms of a game's spec."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from rltrials import UserError
from rltrials_studies.gameboy.ram import Values, holds, mismatches
from rltrials_studies.gameboy.savefiles import WORK_RAM, memory_in
from rltrials_studies.gameboy.spec import Spec

HIGH_RAM = range(0xFF80, 0xFFFF)


def describe(spec: Spec, path: Path) -> dict[str, Any]:
    with memory_in(path) as memory:
        if isinstance(memory, bytes):
            _require_work_ram(spec, path)
        values = spec.reader()(memory)
    return {
        "game": spec.title,
        "map": values.get("map"),
        "map_name": spec.maps.get(values.get("map", -1)),
        **{name: values.get(name) for name in ("x", "y", "money", "badges")},
        "party": _party(spec, values, path),
        "flags": [name for name in spec.flag_names() if values[name]],
        "milestones": [name for name, each in spec.milestones.items() if holds(each.when, values)],
        "states": [name for name, state in spec.states.items() if holds(state.checks, values)],
        "failed_checks": {
            name: faults
            for name, state in spec.states.items()
            if (faults := mismatches(state.checks, values))
        },
        "variables": {name: values[name] for name in spec.variables},
    }


def changes(paths: Sequence[Path]) -> dict[str, list[int]]:
    """The bytes of work RAM and high RAM that differ from each file to the next, by address."""
    columns, addresses = [], [*WORK_RAM, *HIGH_RAM]
    for path in paths:
        with memory_in(path) as memory:
            if isinstance(memory, bytes):
                addresses = list(WORK_RAM)
            columns.append([memory[address] for address in addresses])
    return {
        f"0x{address:04X}": row
        for address, *row in zip(addresses, *columns, strict=False)
        if all(before != after for before, after in pairwise(row))
    }


def _require_work_ram(spec: Spec, path: Path) -> None:
    spans = {name: (part.address, part.size) for name, part in spec.variables.items()}
    spans |= {name: (flag.address, 1) for name, flag in spec.flags.items()}
    for name, (address, size) in spans.items():
        if address not in WORK_RAM or address + size > WORK_RAM.stop:
            raise UserError(
                f"{path} is a dump of work RAM, and {name} (0x{address:X}) lies outside it. "
                "Give a save state."
            )


def _party(spec: Spec, values: Values, path: Path) -> list[dict[str, int]]:
    if spec.party is None:
        return []
    count, slots = values[spec.party.count], spec.party.slots
    if count > len(slots):
        raise UserError(
            f"{path} is damaged, or not from {spec.title}: its party has {count} members, and "
            f"the game has room for {len(slots)}."
        )
    return [{field: values[name] for field, name in slot.items()} for slot in slots[:count]]
