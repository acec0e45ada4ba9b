"""The tables of a study's settings, which keep them out of the methods' prose."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from rltrials.api.settings.trees import flatten
from rltrials.plan.arms import Arm
from rltrials.report.paper.layout import Section
from rltrials.report.text.arms import settings
from rltrials.report.text.methods import search_spaces
from rltrials.report.text.wording import tuned_value
from rltrials.report.text_table import TextTable, numeral_if_number
from rltrials.storage.stats import Stats
from rltrials.study.study import Study
from rltrials.words import NONE, span

ROLES = ("environment", "learner")
UNSET = ("null", "[]", "{}", "")


def settings_tables(study: Study, stats: Stats) -> dict[str, TextTable]:
    """By label. Each setting is listed once: for all runs, by arm, by task, or else by both."""
    if not (arms := study.grid.own_arms()):
        return {}
    values = {str(arm): _shown(arm) for arm in arms}
    for arm in arms if study.grid.budgets() else ():
        values[str(arm)]["steps"] = f"{arm.steps:,}"
    keys = list(dict.fromkeys(key for arm in arms for key in _worth_listing(arm)))
    left = [*keys, "steps"] if study.grid.budgets() else keys

    def decided_by(name: Callable[[Arm], str]) -> tuple[list[str], dict[str, dict[str, str]]]:
        """The settings left that are equal wherever this name is, and their values by it."""
        rows = {name(arm): values[str(arm)] for arm in arms}
        own = [
            key
            for key in left
            if all(values[str(arm)].get(key) == rows[name(arm)].get(key) for arm in arms)
        ]
        left[:] = [key for key in left if key not in own]
        return own, rows

    def on_task(arm: Arm) -> str:
        return f"{stats.label(arm.name)} on {stats.label(arm.task or '')}"

    shared, everyone = decided_by(lambda arm: "")
    found = {"settings": _shared(study, {key: everyone[""][key] for key in shared})}
    for label, corner, what, name in (
        ("arms", "Arm", "the arms", lambda arm: stats.label(arm.name)),
        ("task-settings", "Task", "the tasks", lambda arm: stats.label(arm.task or "")),
        ("run-settings", "Arm and task", "both arms and tasks", on_task),
    ):
        own, rows = decided_by(name)
        body = [
            [row, *(numeral_if_number(it.get(key, NONE)) for key in own)]
            for row, it in rows.items()
        ]
        caption = f"The settings in which {what} differ."
        found[label] = TextTable.of([[corner, *_short(own)], *(body if own else [])], caption)
    return found


def search_space(study: Study, stats: Stats) -> TextTable:
    """Without rows, unless the study was tuned."""
    spaces = search_spaces(study)
    if len({tuple(space.items()) for space in spaces.values()}) == 1:
        rows = [["Setting", "Values"], *map(list, next(iter(spaces.values())).items())]
    else:
        each = ([stats.label(arm), *it] for arm, own in spaces.items() for it in own.items())
        rows = [["Arm", "Setting", "Values"], *each]
    return TextTable.of(rows, "The search space of the tuning.")


def _shared(study: Study, values: dict[str, str]) -> TextTable:
    plan, grid = study.plan, study.grid
    seeds = list(plan.seeds) if plan.stages else sorted(plan.seeds)
    in_a_row = len(seeds) > 2 and seeds == list(range(seeds[0], seeds[-1] + 1))
    listed = f"{seeds[0]} to {seeds[-1]}" if in_a_row else ", ".join(map(str, seeds))
    rows = [["Setting", "Value"], *([["Seeds", listed]] if seeds else [])]
    if "steps" in values:
        rows.append(["Training steps", values["steps"]])
    if grid.every_arm().keys() - grid.sources().keys():
        rows.append(["Evaluation episodes", span(grid.episode_counts())])
        rows.append(["Evaluation seed", str(plan.evaluation.seed)])
    for role in ROLES:
        own = [[key.partition(".")[2], it] for key, it in values.items() if key.startswith(role)]
        rows += [[Section(role.capitalize()), ""], *own] if own else []
    return TextTable.of(rows, "The settings of all runs. Those that were left unset are omitted.")


def _worth_listing(arm: Arm) -> Iterator[str]:
    """Defaults count too, but not those of a script's harness, which say nothing of its runs."""
    for key, value in settings(arm).items():
        role, name, *_ = key.split(".")
        component = getattr(arm, role)
        chosen = key in flatten({role: component.changed()})
        if component.is_external():
            if chosen and name not in (*component.unhashed, "kind", "task", "id"):
                yield key
        elif name != "metrics" and (chosen or value not in UNSET):
            yield key


def _shown(arm: Arm) -> dict[str, str]:
    """A list of words needs no brackets or quotes, and a tuned number not all of its digits."""
    values = settings(arm)
    for key, value in values.items():
        if value.startswith('["') and value.endswith('"]'):
            with suppress(ValueError, TypeError):
                values[key] = (" " if key == "learner.run" else ", ").join(json.loads(value))
        elif re.fullmatch(r"-?\d\.\d{12,}(e-\d+)?", value):
            values[key] = tuned_value(float(value))
    return values


def _short(keys: Sequence[str]) -> list[str]:
    """The last part of each, if that tells it from the others."""
    ends = [key.rpartition(".")[2] for key in keys]
    vague = ("kind", "id", "name")
    return [
        end if ends.count(end) == 1 and end not in vague else key.removesuffix(".kind")
        for key, end in zip(keys, ends, strict=True)
    ]
