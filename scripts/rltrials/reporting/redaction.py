"""Settings and sentences as they may leave a study: without local paths, addresses or secrets."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

WITHHELD = "(withheld)"

_PRIVATE_KEY = re.compile(
    r"secret|passw|credential|(token|key)$"
    r"|(?<![a-z])(auth|authorization|host|hostname|server|address|endpoint|url|uri)(?![a-z])",
    re.I,
)
# The parts of a dotted key that say nothing of a secret. An unknown `x_key` may well be one.
_HARMLESS = re.compile(
    r"^(arms|baselines)\..*?\.(?=(environment|learner)(\.|$))|^hypotheses\..*"
    r"|(scores|logs)\.key$"
    r"|(?<![a-z])((bos|eos|pad|unk|sep|mask|stop)_token"
    r"|(sort|goal|obs|observation|action|reward|info|metric)_key)$",
    re.I,
)
_PATH = re.compile(r"(~\w*|\.\.?|/[^\s/]+)/.*")
_ADDRESS = re.compile(r"\b[a-z][a-z0-9+.-]*://[^\s'\"]*[^\s'\".,;)]", re.I)
_FOLDERS = re.compile(r"(?<![^\s'\"`(=\[])(?:~\w*|\.\.?|/[^\s/]+)/(?:[^\s/]+/)*")


def redact(setting: Any, key: str = "") -> Any:
    """Settings with each path cut to its last part, and without addresses and credentials."""
    if isinstance(setting, dict):
        return {name: redact(value, _within(key, name)) for name, value in setting.items()}
    if isinstance(setting, list):
        # In a command's words, a secret follows the flag that names it.
        pairs = zip([None, *setting], setting, strict=False)
        return [
            redact(value, _within(key, flag) if _is_flag(flag) else key) for flag, value in pairs
        ]
    if not isinstance(setting, str):
        return setting
    if _is_private(key):
        return WITHHELD
    if (assigned := re.fullmatch(r"(-*[\w.-]+)=.+", setting)) and _is_private(assigned[1]):
        return f"{assigned[1]}={WITHHELD}"
    return Path(setting).name if _PATH.fullmatch(setting) else redact_text(setting)


def redact_text(text: str, settings: Any = None) -> str:
    """The same for a sentence. An error may quote the secrets among `settings`."""
    text = _ADDRESS.sub(WITHHELD, text)
    secrets = {value for key, value in _texts(settings) if value and _is_private(key)}
    for secret in sorted(secrets, key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", WITHHELD, text)
    return _FOLDERS.sub("", text)


def redact_command(words: Sequence[str]) -> list[str]:
    """The same for the values after `--config`. The plan's own path is a relative one."""
    first = words.index("--config") + 1 if "--config" in words else len(words)
    return [*words[:first], *map(_redact_assignment, words[first:])]


def withheld(settings: Any) -> list[str]:
    """The dotted keys of shared settings whose values were withheld, wholly or in part."""
    return list(dict.fromkeys(key for key, value in _texts(settings) if WITHHELD in value))


def _redact_assignment(word: str) -> str:
    key, _, text = word.partition("=")
    try:
        return f"{key}={json.dumps(redact(json.loads(text), key))}"
    except ValueError:
        return f"{key}={redact(text, key)}"


def _is_flag(word: object) -> bool:
    return isinstance(word, str) and bool(re.fullmatch(r"--?[A-Za-z][\w-]*", word))


def _is_private(key: str) -> bool:
    return bool(_PRIVATE_KEY.search(_HARMLESS.sub("", key)))


def _within(key: str, name: object) -> str:
    return f"{key}.{name}" if key else str(name)


def _texts(setting: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(setting, dict):
        for name, value in setting.items():
            yield from _texts(value, _within(key, name))
    elif isinstance(setting, list):
        for value in setting:
            yield from _texts(value, key)
    elif isinstance(setting, str):
        yield key, setting
