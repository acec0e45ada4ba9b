"""One attempt at a run, from the job's side: it keeps the curve, the files and the clock."""

import json
import math
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from rltrials.api.component import Site
from rltrials.api.pretrained_model import ORIGIN
from rltrials.api.training import TrainingContext
from rltrials.errors import UserError
from rltrials.integrations.dataset.factory import Dataset
from rltrials.integrations.llm.snapshots import keep_base
from rltrials.integrations.llm.trl.ranks import Assignment, Ranks, RanksEnded, launched
from rltrials.integrations.llm.trl.settings import LOSSES, TRLSettings
from rltrials.storage.paths import PREPARED

# What TRL logs, and the column that `kind: grpo` has for it.
_COLUMNS = {
    "reward_std": "reward_sd",
    "frac_reward_zero_std": "flat_groups",
    "grad_norm": "gradient_norm",
    "completions/mean_length": "answer_tokens",
    "completions/clipped_ratio": "truncated",
}
_POLICY_FILES = ("*.safetensors", "*.index.json", "adapter_config.json", "config.json")


def train(
    settings: TRLSettings, environment: Dataset, site: Site, context: TrainingContext
) -> None:
    output = context.folder.absolute()
    for unfinished in output.glob("checkpoint-*"):
        shutil.rmtree(unfinished)
    output.mkdir(parents=True, exist_ok=True)
    torch = sys.modules.get("torch")  # A job on a GPU has imported it, and set it up.
    job = Assignment(
        settings,
        environment,
        site,
        context.seed,
        context.budget,
        output,
        context.warm_start_folder or settings.first_adapter(site),
        context.resume_folder,
        deterministic=bool(torch and torch.are_deterministic_algorithms_enabled()),
    )
    try:
        with launched(settings, site, output) as ranks:
            ranks.ask(job)
            _follow(ranks, job, context)
            ranks.end()
    except (RanksEnded, RuntimeError):
        # A scheduler signals the ranks too, and they do not wait for the end of a cycle.
        if context.poll_stop() != "interrupted":
            raise


def _follow(ranks: Ranks, job: Assignment, context: TrainingContext) -> None:
    step = context.start_step
    while step < context.budget and not context.should_stop():
        logs = ranks.ask(("train", None))
        step += job.settings.stride
        context.log(step, curve_row(logs, job.settings))
        for due in context.due_snapshots():
            with context.snapshot(due) as folder:
                ranks.ask(("snapshot", saved := job.output / "checkpoint-policy"))
                _keep_policy(saved, folder, job)
        if context.should_checkpoint():
            with context.checkpoint() as folder:
                saved = ranks.ask(("checkpoint", None))
                for file in saved.iterdir():
                    shutil.move(file, folder)
                saved.rmdir()


def curve_row(logs: dict[str, Any], settings: TRLSettings) -> dict[str, float]:
    """A mean over no answers is NaN too, so only that of the loss tells of a divergence."""
    loss, _ = LOSSES.get(settings.trainer_name, ("loss", ""))
    row, names = {}, _COLUMNS | {"loss": loss}
    for key, value in logs.items():
        if key != "epoch" and value is not None and (key == "loss" or math.isfinite(value)):
            column = names.get(key) or re.sub(r"^rewards/(.+)/mean$", r"reward_\1", key)
            row[re.sub(r"^step$", "step_", re.sub(r"\W", "_", column))] = float(value)
    return row


def _keep_policy(saved: Path, folder: Path, job: Assignment) -> None:
    """Without TRL's pickled arguments, its copy of the tokenizer and its reference adapter."""
    for file in [file for pattern in _POLICY_FILES for file in saved.glob(pattern)]:
        shutil.move(file, folder)
    shutil.rmtree(saved, ignore_errors=True)
    if not any(folder.glob("*.safetensors")):
        raise UserError(
            "TRL saved no weights for a snapshot. In the `accelerate` file, have FSDP or DeepSpeed "
            "gather the whole model when it is saved."
        )
    if job.settings.lora:
        file = folder / "adapter_config.json"
        origin = job.settings.adapter_origin(job.site)
        file.write_text(json.dumps(json.loads(file.read_text()) | origin, indent=2))
        keep_base(job.settings, job.site, job.warm_start, folder)
    else:  # With the tokenizer's files, it is a model that anything can load.
        for file in job.settings.pretrained.fetched(job.site).iterdir():
            if file.name not in (ORIGIN, PREPARED) and not any(map(file.match, _POLICY_FILES)):
                shutil.copy(file, folder)
