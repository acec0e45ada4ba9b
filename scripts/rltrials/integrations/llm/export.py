"""An adapter, or the model with it merged in, as peft and transformers load them."""

import json
import shutil
from pathlib import Path

import transformers

from rltrials.api.component import Site
from rltrials.errors import UserError
from rltrials.integrations.llm import loading
from rltrials.integrations.llm.settings import LLMSettings


def export(settings: LLMSettings, site: Site, snapshot: Path, folder: Path, merged: bool) -> None:
    if merged:
        _merge(settings, site, snapshot, folder)
    else:
        shutil.copytree(snapshot, folder, dirs_exist_ok=True)
    base = settings.pretrained.fetched(site)
    transformers.AutoTokenizer.from_pretrained(base, local_files_only=True).save_pretrained(folder)
    for file in folder.glob("*config.json"):
        _cut_paths(file)


def _merge(settings: LLMSettings, site: Site, snapshot: Path, folder: Path) -> None:
    if settings.quantization != "none":
        raise UserError(
            f"This adapter was trained on 4-bit weights of {settings.model}, and merging it would "
            "give another model than the one that was evaluated. Leave out --merged: the "
            "adapter's card shows how to load it in 4 bits."
        )
    model, chat = loading.load(settings, site)
    with loading.out_of_memory("Merging takes 4 bytes a parameter. Leave out --merged."):
        # In 16 bits, rounding would swallow much of what the adapter adds to a weight.
        model = loading.with_saved_adapter(model.float(), snapshot).merge_and_unload()
    model.generation_config = transformers.GenerationConfig(
        eos_token_id=list(dict.fromkeys(chat.ends)), pad_token_id=chat.ends[0]
    )
    model.save_pretrained(folder)


def _cut_paths(file: Path) -> None:
    """These files record where a model was loaded from."""
    config = json.loads(file.read_text(encoding="utf-8"))
    for key, value in config.items():
        if key.endswith(("_path", "_file")) and isinstance(value, str) and value.startswith("/"):
            config[key] = Path(value).name
    file.write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
