"""Settings and sentences as they may leave a study: without local paths, addresses or secrets.

No plan may hold a secret, but an error may quote one, and older studies were stored with theirs.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rltrials.storage.secrets import WITHHELD, map_texts, texts, without_secrets

_ADDRESS_KEY = re.compile(
    r"(?<![a-z])(host|hostname|server|address|endpoint|url|uri)(?![a-z])[^.]*$", re.I
)
_PATH = re.compile(r"(~\w*|\.\.?|/[^\s/]+)/.*")
# A URL, or a place on another machine as `scp` takes it.
_ADDRESS = re.compile(r"\b([a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+:)[^\s'\"]*[^\s'\".,;)]", re.I)
_FOLDERS = re.compile(r"(?<![^\s'\"`(=\[])(?:~\w*|\.\.?|/[^\s/]+)/(?:[^\s/]+/)*")


def redact(setting: Any, key: str = "") -> Any:
    """Settings with each path cut to its last part, and without addresses and secrets."""
    return map_texts(setting, _redact_value, key)


def redact_text(text: str, settings: Any = None) -> str:
    """The same for a sentence. An error may quote what is withheld of `settings`."""
    text = without_secrets(_ADDRESS.sub(WITHHELD, text), settings=settings)
    for value, key in texts(settings):
        if value and _ADDRESS_KEY.search(key):
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", WITHHELD, text)
    return _FOLDERS.sub("", text)


def redact_command(words: Sequence[str]) -> list[str]:
    """The same for the values after `--config`. The plan's own path is a relative one."""
    first = words.index("--config") + 1 if "--config" in words else len(words)
    return [*words[:first], *map(_redact_assignment, words[first:])]


def _redact_value(text: str, key: str) -> str:
    if _ADDRESS_KEY.search(key):
        return WITHHELD
    if (assigned := re.fullmatch(r"([\w.+-]+)=.+", text)) and _ADDRESS_KEY.search(assigned[1]):
        return f"{assigned[1]}={WITHHELD}"
    text = without_secrets(_ADDRESS.sub(WITHHELD, text), key)
    return Path(text).name if _PATH.fullmatch(text) else _FOLDERS.sub("", text)


def _redact_assignment(word: str) -> str:
    key, _, text = word.partition("=")
    try:
        return f"{key}={json.dumps(redact(json.loads(text), key))}"
    except ValueError:
        return f"{key}={redact(text, key)}"
