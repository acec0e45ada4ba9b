"""TRL's trainer, as one rank builds it."""

import copy
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any
from unittest import mock

import datasets
import tokenizers
import torch
import transformers
import trl

from rltrials.api.settings.base import digest
from rltrials.errors import UserError
from rltrials.integrations.dataset.rows import Table
from rltrials.integrations.llm import loading
from rltrials.integrations.llm.chat import Chat, render
from rltrials.integrations.llm.settings import DTYPES
from rltrials.integrations.llm.snapshots import parts
from rltrials.integrations.llm.trl import config, data, launch
from rltrials.integrations.llm.trl.ranks import Assignment


def build_trainer(job: Assignment) -> Any:
    settings = job.settings
    datasets.disable_progress_bars()
    rewards = job.environment.reward_functions()
    # Before the model, since FSDP and DeepSpeed take part in loading it.
    arguments = _arguments(job, [reward.weight for reward in rewards])
    folder, adapter = parts(settings, job.site, job.warm_start)
    sharded = launch.is_sharded(settings)
    model, tokenizer = loading.from_folder(settings, folder, None, sharded, **_model_options(job))
    chat, table = Chat(tokenizer, model, settings), job.environment.table()
    add_no_tokens(trls := copy.deepcopy(tokenizer))
    given = {"train_dataset": _dataset(job, table, chat, tokenizer), "processing_class": trls}
    if settings.rewarded:
        given["reward_funcs"] = [data.reward_function(it, table, chat) for it in rewards]
    if settings.trainer_name == "distillation":
        given["teacher_model"] = _teacher(job, model, tokenizer)
    transformers.set_seed(job.seed)
    if adapter:  # TRL keeps a copy of it as the reference for its KL.
        model = loading.with_saved_adapter(model, adapter, is_trainable=True)
    elif settings.lora:
        given["peft_config"] = loading.lora_config(model, settings)
    warm = {weight: weight.data for name, weight in model.named_parameters() if "lora_" in name}
    with seeded_engine(job):
        dpo = settings.trainer_name == "dpo"
        kind = _DPOTrainer if dpo else config.trl_class(settings, "Trainer")
        trainer = kind(model=model, args=arguments, **given)
    if getattr(arguments, "use_vllm", False) and arguments.vllm_mode == "server":
        trainer.add_callback(ServerSeeds(job.seed, trainer.vllm_generation.generation_kwargs))
    if settings.quantization != "none":
        # TRL has cast the adapter to bf16, in which small updates are rounded away.
        for weight in (it for it in trainer.model.parameters() if it.requires_grad):
            weight.data = warm.get(weight, weight.data).to(weight.device, torch.float32)
    return trainer


def _arguments(job: Assignment, weights: list[float]) -> Any:
    settings, cycle = job.settings, job.settings.cycle
    given = {"full_determinism": job.deterministic} | config.arguments(settings)
    given |= {
        "output_dir": str(job.output),
        "seed": job.seed,
        "use_cpu": job.site.device == "cpu",
        "max_steps": job.budget // cycle.prompts * cycle.updates,
        "logging_steps": cycle.updates,
        "logging_nan_inf_filter": False,
        "save_strategy": "no",
        "report_to": "none",
        # Without an adapter to switch off, TRL loads a reference model with these.
        "model_init_kwargs": None
        if settings.lora
        else _model_options(job) | {"use_kernels": False},
    }
    if settings.trainer_name != "dpo":
        given["shuffle_dataset"] = False
    if settings.rewarded:
        given["reward_weights"] = weights
    if not settings.samples:
        given["train_sampling_strategy"] = "sequential"
    return config.trl_class(settings, "Config")(**given)


def _model_options(job: Assignment) -> dict[str, Any]:
    settings = job.settings
    # Weights that are trained stay in 32 bits, where small updates are not rounded away.
    ours = {"dtype": DTYPES[settings.precision if settings.lora else "fp32"], "device_map": None}
    return ours | settings.options.get("model_init_kwargs", {})


def _teacher(job: Assignment, student: Any, tokenizer: Any) -> Any:
    recipe = job.settings.teacher_model
    assert recipe is not None
    own = job.settings.model_copy(update={"model": recipe.source, "quantization": "none"})
    teacher, tokens = loading.from_folder(own, recipe.fetched(job.site), device_map=None)
    sizes = {it.config.get_text_config().vocab_size for it in (teacher, student)}
    if tokens.get_vocab() != tokenizer.get_vocab() or len(sizes) > 1:
        raise UserError(
            f"learner.teacher: {recipe.source} has another vocabulary than {job.settings.model}, "
            "so their next tokens cannot be compared. Take a teacher of the same family."
        )
    return teacher


class _DPOTrainer(trl.DPOTrainer):
    def _prepare_dataset(self, dataset: Any, *_: Any) -> Any:
        """It holds the tokens that evaluation gives, and TRL would drop rows from the budget."""
        return dataset


def add_no_tokens(tokenizer: Any) -> None:
    """TRL lets the tokenizer add a start token to plain text, and a rendered prompt has it."""
    if tokenizer.encode("a") != tokenizer.encode("a", add_special_tokens=False):
        tokenizer.backend_tokenizer.post_processor = tokenizers.processors.Sequence([])


def _dataset(job: Assignment, table: Table, chat: Chat, tokenizer: Any) -> Any:
    settings = job.settings
    answers = data.answers(table, settings)

    @cache
    def example(number: int) -> dict[str, Any]:
        prompt = table.rows[number].prompt
        if settings.samples:
            return {"prompt": render(prompt, tokenizer, settings), "row": number}
        if settings.trainer_name == "dpo":
            return data.compared(chat, prompt, *answers[number])
        return data.labelled(chat, prompt, *answers[number])

    shuffle = settings.options.get("shuffle_dataset", True)
    numbers = data.order(len(table.rows), job.budget, job.seed, shuffle)
    return datasets.Dataset.from_list(list(map(example, numbers)))


def seeded_engine(job: Assignment) -> AbstractContextManager[Any]:
    """Build the trainer within it. TRL seeds vLLM by rank alone, so all runs would draw alike."""
    if not job.settings.options.get("use_vllm"):
        return nullcontext()
    from trl.generation import vllm_generation

    engine = vllm_generation.LLM

    def seeded(seed: int, **options: Any) -> Any:
        return engine(seed=_seed(job.seed, job.resume and job.resume.name, seed), **options)

    return mock.patch.object(vllm_generation, "LLM", seeded)


class ServerSeeds(transformers.TrainerCallback):
    """A server is started without the run's seed, so each step's requests carry one."""

    def __init__(self, seed: int, sampling: dict[str, Any]) -> None:
        self._seed, self._sampling = seed, sampling

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._sampling["seed"] = _seed(self._seed, state.global_step)


def _seed(*parts: object) -> int:
    return int(digest(parts, length=7), 16)
