"""Loads the model and its adapter, from disk only, and exports them."""

import json
import logging
import re
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils.other import AuxiliaryTrainingWrapper
from safetensors import SafetensorError

from rltrials.api.component import Site
from rltrials.errors import UserError
from rltrials.integrations.allocator import keep_freed_memory
from rltrials.integrations.llm.chat import Chat
from rltrials.integrations.llm.settings import DTYPES, LLMSettings, ModelSettings
from rltrials.integrations.llm.snapshots import BASE, parts

Model = Any
"""A causal language model of transformers, with or without a peft adapter."""


def load(settings: ModelSettings, site: Site, saved: Path | None = None) -> tuple[Model, Chat]:
    """A model without dropout, and its way of writing chats.

    It is the untrained one, unless `saved` holds another, or an adapter for it.
    """
    torch.set_num_threads(site.threads)
    keep_freed_memory()
    folder, adapter = parts(settings, site, saved)
    tokens = tokenizer_folder(saved) or settings.pretrained.fetched(site)
    model, tokenizer = from_folder(settings, folder, tokens, device_map=site.device)
    chat = Chat(tokenizer, model, settings)
    # The plan decides how to sample, not the defaults that came with the model.
    model.generation_config = transformers.GenerationConfig()
    _remove_dropout(model)
    for module in model.modules():
        # On such a CPU, sampling would make bitsandbytes repack the weights for inference only.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    return (with_saved_adapter(model, adapter) if adapter else model.eval()), chat


def tokenizer_folder(saved: Path | None) -> Path | None:
    """What was trained may have a chat template of its own."""
    return saved if saved and (saved / "tokenizer_config.json").exists() else None


def from_folder(
    settings: ModelSettings,
    folder: Path,
    tokens: Path | None = None,
    sharded: bool = False,
    **options: Any,
) -> tuple[Model, Any]:
    """The model and its tokenizer, as they were saved. `options` go to `from_pretrained`."""
    import_bitsandbytes()
    transformers.logging.disable_progress_bar()
    dtype = getattr(torch, DTYPES[settings.precision])
    quantization = None
    if settings.quantization == "nf4":
        quantization = transformers.BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=dtype,
            # The same bits either way, but FSDP and DeepSpeed shard only what looks like floats.
            bnb_4bit_quant_storage=dtype if sharded else torch.uint8,
        )
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            tokens or folder, local_files_only=True
        )
        with out_of_memory("Set `quantization: nf4` or `precision: bf16`, or use a smaller model."):
            model = transformers.AutoModelForCausalLM.from_pretrained(
                folder,
                **{"dtype": dtype, "quantization_config": quantization} | options,
                local_files_only=True,
                trust_remote_code=False,
                use_kernels=False,  # On a GPU they would come from the hub, in no fixed version.
            )
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"{settings.model} does not load as a causal language model: {cause}\n"
            "Set learner.model to a model that transformers supports."
        ) from None
    return model, tokenizer


def _remove_dropout(model: Model) -> None:
    """Gradient checkpointing needs training mode, which must not change what the model computes."""
    for part in (*model.modules(), model.config.get_text_config()):
        if isinstance(part, torch.nn.Dropout):
            part.p = 0.0
        for name, value in list(vars(part).items()):  # Many layers keep only a rate.
            if isinstance(value, float) and re.search("dropout|layerdrop|jitter_noise", name):
                setattr(part, name, 0.0)


def lora_config(model: Model, settings: LLMSettings) -> Any:
    return peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        target_modules=_targets(model, settings),
        fan_in_fan_out=any(isinstance(part, transformers.Conv1D) for part in model.modules()),
    )


def with_new_adapter(model: Model, settings: LLMSettings) -> Model:
    config, advice = lora_config(model, settings), _advice_on_targets(model)
    try:
        return peft.get_peft_model(model, config).eval()
    except ValueError as error:
        raise UserError(f"{settings.model} does not take this adapter: {error}\n{advice}") from None


def to_train(
    settings: LLMSettings, site: Site, start: Path | None, seed: int
) -> tuple[Model, Chat]:
    """With the adapter of what it starts from, or else with a new one."""
    folder, adapter = parts(settings, site, start)
    model, chat = load(settings, site, folder)
    if settings.gradient_checkpointing:
        model.activation_checkpointing_enable({"use_reentrant": False})
    if adapter is None:
        torch.manual_seed(seed)
        model = with_new_adapter(model, settings)
    else:
        _remove_dropout(model := with_saved_adapter(model, adapter, is_trainable=True))
    vars(model.active_peft_config).update(settings.adapter_origin(site))
    return model, chat


def _targets(model: Model, settings: LLMSettings) -> list[str] | str:
    # peft would pass over a misspelt name, as long as another one matches.
    for target in settings.lora_targets:
        if not any(f".{name}".endswith(f".{target}") for name in _linear_layers(model)):
            raise UserError(
                f"learner.lora_targets: {target!r} is no inner linear layer of {settings.model}. "
                f"{_advice_on_targets(model)}"
            )
    return list(settings.lora_targets) or "all-linear"


def _advice_on_targets(model: Model) -> str:
    names = dict.fromkeys(name.rpartition(".")[2] for name in _linear_layers(model))
    return f"Set learner.lora_targets to some of {', '.join(names)}."


def _linear_layers(model: Model) -> list[str]:
    head = model.get_output_embeddings()
    return [
        name
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | transformers.Conv1D) and module is not head
    ]


def with_saved_adapter(model: Model, folder: Path, is_trainable: bool = False) -> Model:
    config = peft.PeftConfig.from_pretrained(str(folder))
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise UserError(
            "The adapter adds tokens to a prompt or acts on only some, which our sampler does not "
            "do. Serve it yourself, and use `kind: server`."
        )
    with warnings.catch_warnings():
        # peft would go on with those layers untrained.
        warnings.filterwarnings("error", "Found missing adapter keys")
        try:
            return peft.PeftModel.from_pretrained(
                model, folder, is_trainable=is_trainable, torch_device="cpu"
            ).eval()
        except (UserWarning, ValueError, RuntimeError) as error:
            if _is_out_of_memory(error):
                raise
            raise UserError(
                f"The adapter does not fit learner.model: {' '.join(str(error).split()):.300}\n"
                "Give the model that it was trained for."
            ) from None


def is_plain(model: Model) -> bool:
    """Whether any adapter only adds a low-rank product to some inner linear layers."""
    wrappers = BaseTunerLayer | AuxiliaryTrainingWrapper
    return all(
        hasattr(layer, "lora_A")
        and not (layer.lora_variant or any(layer.lora_bias.values()))
        and layer not in (model.get_input_embeddings(), model.get_output_embeddings())
        for layer in model.modules()
        if isinstance(layer, wrappers)
    ) and all(it.bias == "none" for it in getattr(model, "peft_config", {}).values())


def _is_out_of_memory(error: Exception) -> bool:
    typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return typed or "can't allocate memory" in str(error)  # The CPU's has no type.


@contextmanager
def out_of_memory(advice: str) -> Iterator[None]:
    """Turn a failed allocation, on any device, into advice."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not _is_out_of_memory(error):
            raise
        raise UserError(f"The model ran out of memory. {advice}") from None


def import_bitsandbytes() -> None:
    """Before peft does, so that it uses the kernels that it comes with and asks no hub for any."""
    if "bitsandbytes" in sys.modules or not find_spec("bitsandbytes"):
        return
    modules: dict[str, Any] = sys.modules
    kernels, modules["kernels"] = modules.get("kernels"), None  # Its import now fails.
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    try:
        import bitsandbytes  # noqa: F401
    finally:
        del modules["kernels"]
        if kernels:
            modules["kernels"] = kernels
    if mps := modules.get("bitsandbytes.backends.mps.ops"):
        mps._kernel_load_failed = True  # On a Mac it asks later, at the first 4-bit layer.


def export(settings: LLMSettings, site: Site, snapshot: Path, folder: Path, merged: bool) -> None:
    """The adapter, or the model with it merged in, as peft and transformers load them."""
    if merged or (snapshot / BASE).exists():
        merge(settings, site, snapshot).save_pretrained(folder)
    else:
        shutil.copytree(snapshot, folder, dirs_exist_ok=True)
    base = settings.pretrained.fetched(site)
    transformers.AutoTokenizer.from_pretrained(base, local_files_only=True).save_pretrained(folder)
    for file in folder.glob("*config.json"):
        _cut_paths(file)


def merge(settings: ModelSettings, site: Site, snapshot: Path) -> Model:
    if settings.quantization != "none":
        raise UserError(
            f"This adapter was trained on 4-bit weights of {settings.model}, and merging it would "
            "give another model than the one that was evaluated. Leave out --merged: the "
            "adapter's card shows how to load it in 4 bits."
        )
    model, chat = load(settings, site, parts(settings, site, snapshot)[0])
    with out_of_memory("Merging takes 4 bytes a parameter. Leave out --merged."):
        # In 16 bits, rounding would swallow much of what the adapter adds to a weight.
        model = _untied(with_saved_adapter(model.float(), snapshot)).merge_and_unload()
    model.generation_config = transformers.GenerationConfig(
        eos_token_id=list(dict.fromkeys(chat.ends)), pad_token_id=chat.ends[0]
    )
    return model


def _untied(model: Model) -> Model:
    """Where embeddings and head are one weight, a merge into either would alter the other too."""
    ends = model.get_input_embeddings(), model.get_output_embeddings()
    if any(isinstance(it, BaseTunerLayer) for it in ends):
        head = getattr(ends[1], "base_layer", ends[1])
        head.weight = torch.nn.Parameter(head.weight.detach().clone())
        model.config.tie_word_embeddings = False
    return model


def _cut_paths(file: Path) -> None:
    """These files record where a model was loaded from."""
    config = json.loads(file.read_text(encoding="utf-8"))
    for key, value in config.items():
        if key.endswith(("_path", "_file")) and isinstance(value, str) and value.startswith("/"):
            config[key] = Path(value).name
    file.write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
