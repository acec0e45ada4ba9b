"""`evaluation.serve`: start a server for one policy, and see that it ends."""

import json
import shlex
import socket
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import transformers

from rltrials.api.component import Site
from rltrials.api.pretrained_model import ADAPTER_CONFIG
from rltrials.api.stalls import note_progress
from rltrials.api.text import Prompt
from rltrials.api.user_code import origin
from rltrials.errors import UserError
from rltrials.integrations.command.process import Process, running
from rltrials.integrations.command.settings import fill
from rltrials.integrations.llm import chat, loading
from rltrials.integrations.llm.server.client import Endpoint, ServerPolicy, Unreachable
from rltrials.integrations.llm.server.factory import decoding
from rltrials.integrations.llm.settings import DTYPES, ModelSettings

START_SECONDS, STOP_SECONDS = 3600, 10
NAME = "The server of evaluation.serve"


class ServedPolicy(ServerPolicy):
    """The server inherits the job's GPUs, and this process computes on none."""

    def __init__(
        self,
        settings: ModelSettings,
        site: Site,
        saved: Path | None,
        greedy: bool,
        final: bool,
        command: str,
    ) -> None:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rltrials-")))
            tokenizer = _write_model(settings, replace(site, device="cpu"), saved, folder)
            port, plan = _free_port(), origin(settings.plan_folder)
            words = [fill(it, model=folder, port=port, plan=plan) for it in shlex.split(command)]
            self._process = stack.enter_context(running(words, plan))
            stack.callback(_stop, self._process)
            endpoint = Endpoint(NAME, f"http://127.0.0.1:{port}/v1", str(folder), timeout=3600)
            as_text, at_once = partial(_as_text, settings, tokenizer), settings.evaluation_batch
            super().__init__(endpoint, decoding(settings, greedy), at_once, final, as_text)
            stack.callback(super().close)
            self._await_start(port)
            self.require_obedience()
            self._require_running()  # Otherwise another program took its port, and has answered.
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def _await_start(self, port: int) -> None:
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            self._require_running(0.2)
            note_progress()
            with suppress(OSError, Unreachable), socket.create_connection(("127.0.0.1", port), 1):
                self.probe()
                return
        raise UserError(f"{NAME} did not answer on 127.0.0.1 in {START_SECONDS} s. See its log.")

    def _require_running(self, seconds: float = 0) -> None:
        if (status := self._process.wait(seconds)) is not None:
            raise UserError(
                f"{NAME} ended with status {status} before it was used. Its output is in the "
                "job's log. It must stay in the foreground."
            )


def _stop(process: Process) -> None:
    process.terminate()
    process.wait(STOP_SECONDS)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _write_model(settings: ModelSettings, site: Site, saved: Path | None, folder: Path) -> Any:
    """A whole model that decodes as the plan says, whatever came with it. Gives its tokenizer."""
    base = settings.pretrained.fetched(site)
    if saved and (saved / ADAPTER_CONFIG).exists():
        loading.merge(settings, site, saved).save_pretrained(source := folder)
    else:
        source = saved or base
        for file in (*source.glob("*.safetensors"), *source.glob("*.index.json")):
            (folder / file.name).symlink_to(file.resolve())
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        loading.tokenizer_folder(saved) or base, local_files_only=True
    )
    chat.check_options(tokenizer, settings)
    tokenizer.save_pretrained(folder)
    config = json.loads((source / "config.json").read_bytes())
    config |= dict.fromkeys(("dtype", "torch_dtype"), DTYPES[settings.precision])
    (folder / "config.json").write_text(json.dumps(config))
    came = source / "generation_config.json"
    ends = (json.loads(came.read_bytes()) if came.exists() else config).get("eos_token_id")
    ends = [tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
    ends = [token for token in dict.fromkeys(ends) if token is not None]
    transformers.GenerationConfig(
        do_sample=True, top_k=0, eos_token_id=ends, pad_token_id=tokenizer.pad_token_id
    ).save_pretrained(folder)
    return tokenizer


def _as_text(settings: ModelSettings, tokenizer: Any, prompt: Prompt) -> str | None:
    """Where a server's own chat template might differ, it gets the text that our sampler reads."""
    is_chat = settings.chat_template and tokenizer.chat_template
    if is_chat and not (prompt.lead or prompt.tools or settings.chat_options):
        return None
    return chat.render(prompt, tokenizer, settings).removeprefix(chat.start_token(tokenizer))
