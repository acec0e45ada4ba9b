"""What accelerate is told: the user's file, with this job's processes laid over it."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from rltrials.api.component import Site
from rltrials.api.settings.base import digest
from rltrials.api.settings.yaml_reader import read_yaml
from rltrials.api.user_code import required_file
from rltrials.errors import Unsound, UserError
from rltrials.integrations.llm.trl.settings import TRLSettings

WORKER = "rltrials.integrations.llm.trl.worker"
SHARDED = ("FSDP", "DEEPSPEED")
REPLICATED = ("NO", "MULTI_CPU", "MULTI_GPU")
# The job decides these.
_OF_THE_JOB = {
    "compute_environment": "LOCAL_MACHINE",
    "num_machines": 1,
    "machine_rank": 0,
    "main_process_ip": None,
    "main_process_port": 0,  # Any free one, as other runs share the machine.
    "rdzv_backend": "static",
    "gpu_ids": "all",  # All that the job was given.
    "use_cpu": False,  # With it, accelerate would need MPI to start several processes.
}


def user_config(settings: TRLSettings) -> dict[str, Any]:
    """With the whole path of any DeepSpeed file that it names."""
    if not settings.accelerate:
        return {}
    file = required_file(settings.accelerate, settings.plan_folder, "learner.accelerate")
    config = read_yaml(file)
    for key in ("fsdp_config", "deepspeed_config"):
        if not isinstance(config.setdefault(key, {}), dict):
            raise UserError(f"{file}: {key} must be a mapping, as `accelerate config` writes it.")
    if named := config["deepspeed_config"].get("deepspeed_config_file"):
        if not (path := file.parent / Path(named).expanduser()).is_file():
            raise UserError(f"{file}: there is no DeepSpeed file {path}. Correct its path.")
        config["deepspeed_config"]["deepspeed_config_file"] = str(path.absolute())
    return config


def config_hashes(settings: TRLSettings) -> dict[str, str]:
    """Of what the files say, wherever they lie."""
    if not (config := user_config(settings)):
        return {}
    config["deepspeed_config"] = _deepspeed(config)
    config["deepspeed_config"].pop("deepspeed_config_file", None)
    decisive = config.keys() - _OF_THE_JOB.keys() - {"num_processes"}
    return {"accelerate": digest({key: config[key] for key in decisive}, length=64)}


def check_launch(settings: TRLSettings, site: Site) -> None:
    config, processes = user_config(settings), settings.processes
    kind = _distributed_type(config)
    if site.gpus and site.gpus != processes:
        raise UserError(
            f"learner.processes is {processes}, but a training job has {site.gpus} GPU(s). Each "
            "process takes one, so set resources.train.gpu to the same number."
        )
    if site.device == "mps" and processes > 1:
        raise UserError("A Mac has one GPU. Set `processes: 1`, or `device: cpu`.")
    fault = None
    if kind not in (*SHARDED, *REPLICATED):
        fault = f"distributed_type is {kind}. Choose from: {', '.join(REPLICATED + SHARDED)}."
    elif config.get("num_machines", 1) != 1:
        fault = "a run trains on one machine. Set `num_machines: 1`."
    elif kind in SHARDED and not site.gpus:
        fault = f"{kind} needs GPUs. Set resources.train.gpu to {processes}, or leave the file out."
    elif kind == "FSDP":
        if config["fsdp_config"].get("fsdp_state_dict_type") != "FULL_STATE_DICT":
            fault = "a snapshot needs whole weights. Set `fsdp_state_dict_type: FULL_STATE_DICT`."
    elif kind == "DEEPSPEED":
        fault = _deepspeed_fault(_deepspeed(config), settings)
    if fault:
        raise UserError(f"{settings.accelerate}: {fault}")


def check_precision(settings: TRLSettings) -> None:
    """An option or the file would win over `precision`, which evaluation and the report go by."""
    config, ours = user_config(settings), settings.precision
    for key in ("bf16", "fp16"):
        if settings.options.get(key, ours == key) != (ours == key):
            raise Unsound(f"learner.options.{key} contradicts `precision: {ours}`. Set that alone.")
    asked = [config.get("mixed_precision"), config.get("fp16") and "fp16"]
    if needs_deepspeed(settings):
        own = _deepspeed(config)
        asked += [key for key in ("bf16", "fp16") if (own.get(key) or {}).get("enabled") is True]
    if theirs := {str(it).lower() for it in asked if it} - {"no", ours}:
        raise Unsound(
            f"{settings.accelerate} asks for mixed precision in {min(theirs)}, but "
            f"learner.precision is {ours}. Make them agree, or take it out of the file."
        )


def is_sharded(settings: TRLSettings) -> bool:
    return _distributed_type(user_config(settings)) in SHARDED


def needs_deepspeed(settings: TRLSettings) -> bool:
    return _distributed_type(user_config(settings)) == "DEEPSPEED"


def command(settings: TRLSettings, folder: Path, *arguments: str) -> list[str]:
    """There is always a file, or accelerate would read the default one in the user's home."""
    config = user_config(settings) | _OF_THE_JOB | {"num_processes": settings.processes}
    if (kind := _distributed_type(config)) in REPLICATED:
        kind = "MULTI_GPU" if settings.processes > 1 else "NO"  # On a CPU, its ranks use gloo.
    file = folder / "accelerate.json"
    file.write_text(json.dumps(config | {"distributed_type": kind}, indent=1))
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--config_file", str(file)]
    return [*launcher, "--module", WORKER, *arguments]


def variables(settings: TRLSettings, site: Site) -> dict[str, str]:
    offline = ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "VLLM_NO_USAGE_STATS")
    given = dict.fromkeys((*offline, "PYTHONSAFEPATH"), "1")
    given["OMP_NUM_THREADS"] = str(max(site.threads // settings.processes, 1))
    if site.device != "cuda":
        given["CUDA_VISIBLE_DEVICES"] = ""
    if sys.platform == "linux":  # The ranks share a machine, whose own name may not resolve.
        given["GLOO_SOCKET_IFNAME"] = os.environ.get("GLOO_SOCKET_IFNAME", "lo")
    return given


def _distributed_type(config: dict[str, Any]) -> str:
    return str(config.get("distributed_type") or "NO").upper()


def _deepspeed(config: dict[str, Any]) -> dict[str, Any]:
    """Accelerate's keys for DeepSpeed, together with those of DeepSpeed's own file."""
    own = config["deepspeed_config"]
    if not (file := own.get("deepspeed_config_file")):
        return own
    return own | read_yaml(Path(file))


def _deepspeed_fault(config: dict[str, Any], settings: TRLSettings) -> str | None:
    zero = config.get("zero_optimization") or {}
    whole = config.get("zero3_save_16bit_model") or zero.get(
        "stage3_gather_16bit_weights_on_model_save"
    )
    if zero.get("stage", config.get("zero_stage")) == 3 and not whole:
        return (
            "a snapshot needs whole weights. Set `zero3_save_16bit_model: true`, or in DeepSpeed's "
            "own file `stage3_gather_16bit_weights_on_model_save`."
        )
    ours = settings.batch_options["gradient_accumulation_steps"]
    if (theirs := config.get("gradient_accumulation_steps", "auto")) not in ("auto", ours):
        return (
            f"gradient_accumulation_steps is {theirs} here, and {ours} in learner.options. Set it "
            "there, and to `auto` here."
        )
    return None
