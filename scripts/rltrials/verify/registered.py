"""Whether a folder's summaries are of the study that was registered."""

from collections import Counter
from typing import Any

from rltrials.analysis.summary_inputs import SummaryInputs
from rltrials.api.settings.base import validate
from rltrials.errors import UserError, abridged
from rltrials.migration.releases import pools_held_out
from rltrials.plan.decision_rule import Analysis, Stages
from rltrials.plan.hypotheses import Hypothesis
from rltrials.storage.paths import RunKey, StudyPaths
from rltrials.storage.stats import Look
from rltrials.study.looks import seeds_opened
from rltrials.study.protocol import compare_protocols
from rltrials.study.registration import read_registration
from rltrials.study.spared import WITNESSES
from rltrials.verify.findings import differences


def registered_design(protocol: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Design` that its protocol decides."""
    stages, suite = protocol.get("stages"), protocol.get("suite", {})
    return {
        "metric": protocol["metric"],
        "analysis": validate(Analysis, protocol["analysis"]),
        "hypotheses": [validate(Hypothesis, claim) for claim in protocol["hypotheses"].values()],
        "stages": stages and Stages(stages["size"], tuple(stages["order"])),
        "independent_tasks": bool(suite),
        "references": {name: (t["low"], t["high"]) for name, t in suite.items() if "low" in t},
        **({"cells": protocol["factors"]} if "factors" in protocol else {}),
    }


def check_registration(inputs: SummaryInputs, paths: StudyPaths) -> None:
    file = paths.registration
    registration = read_registration(file)
    if inputs.registration is None:
        raise UserError(f"The summaries were not made under {file}. Run the study again.")
    stored, known = registration.summary().model_dump(), inputs.registration.model_dump()
    if changes := list(differences(stored, known)):
        raise UserError(f"{file} is not the one that the summaries were made under: {changes[0]}.")
    held_out = inputs.design.held_out
    if held_out.by_arm and held_out.pooled != pools_held_out(registration):
        raise UserError(f"The summaries treat held-out tasks otherwise than {file} does.")
    in_force = registration.entries[-1].protocol
    if departures := compare_protocols(in_force, inputs.protocol, inputs.chosen):
        raise UserError(
            f"The summaries are of another protocol than {file}: "
            f"{abridged(list(map(str, departures)))}."
        )


def check_design(inputs: SummaryInputs, paths: StudyPaths, name: str) -> None:
    """The rule that judged and the runs that were judged, against the protocol in file `name`."""
    protocol, design = inputs.protocol, inputs.design
    for field, registered in registered_design(protocol).items():
        used = getattr(design, field)
        if (list(used) if field == "hypotheses" else used) != registered:
            raise UserError(f"{name}: the analysis departs from the protocol in its {field}.")
    if {*design.names} != {*protocol["arms"], *protocol["baselines"]}:
        raise UserError(f"{name}: the analysis has other arms than the protocol.")
    played = [arm for arm, given in protocol["arms"].items() if "logs" not in given]
    seeds = dict.fromkeys([*played, *protocol["baselines"]], protocol["seeds"])
    if design.stages:
        looks = [Look.read(paths.folder / look) for look in inputs.looks]
        if not looks or looks[-1].continuing:
            raise UserError(f"{name}: the study stops at a look that asks for more seeds.")
        seeds = seeds_opened(design.stages, looks, seeds)
    scored = {run.key for run in inputs.scored_runs()}
    untrained = {*protocol["baselines"], *(arm.name for arm in inputs.arms if not arm.steps)}
    constants = {key.arm for key in scored if key.seed is None} & untrained
    wanted = {
        RunKey(arm, seed, task)
        for arm, own in seeds.items()
        for seed in ([None] if arm in constants else own)
        for task in protocol.get("suite") or [None]
    }
    repeating = {
        arm
        for group in inputs.same_runs or ()
        for (arm, _), count in Counter((arm, task) for arm, _, task in group).items()
        if count >= WITNESSES
    }
    missing = {key for key in wanted - scored if key.arm not in repeating}
    for keys, fault in ((missing, "leave out"), (scored - wanted, "add to the protocol")):
        if keys:
            raise UserError(f"{name}: the summaries {fault} {abridged(sorted(map(str, keys)))}.")
