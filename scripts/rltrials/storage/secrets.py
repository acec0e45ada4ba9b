"""What counts as a secret, in settings, in text and in the environment."""

import mmap
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

WITHHELD = "(withheld)"

# These match a name as `_words` spells it.
_SERVICES = (
    "api|access|secret|private|auth|oauth|bearer|licen[cs]e|account|subscription|security|bot|db"
    "|smtp|hf|hub|huggingface|wandb|openai|anthropic|github|gh|gitlab|slack|neptune|comet|aws"
)
_SECRET_NAME = re.compile(
    rf"(passw(or)?d|passphrase|api ?keys?|authtoken|\b({_SERVICES})[ .](pass|pwd))$"
)
# Under such a name, a plain word is honest, as in `--token cls` or a game's `secret: apple`.
_LIKELY_NAME = re.compile(
    rf"\b(secret|credentials?|authorization|({_SERVICES})[ .](keys?|token|pat))$"
    r"|(^|\.)(token|auth)$"
)
_PLAIN = re.compile(r".{0,5}|[A-Za-z]{1,9}")
# Under such a name, `eval/return` and `Foraging-8x8-2p-v2` are honest, and `q7Zx01kf` is not.
_DOUBTFUL_NAME = re.compile(r"\b(keys?|tokens?|api|pass|pwd?|auth|cookie|sig|signature|secret id)$")
_HONEST_NAME = re.compile(
    r"\b(scores|logs)\.key$|\b(bos|eos|pad|unk|sep|mask|stop) token$"
    r"|\b(sort|goal|obs|observation|action|reward|info|metric|score|log|cache|p?rng|run|experiment"
    r"|commit) keys?$"
)
_WORD = re.compile(
    r"([a-z]{0,20}|[A-Z][a-z]{1,19}|[A-Z]{1,20})(\d{0,8}([x@]\d+)*[a-z]?|\d[a-z]{4,}|\d+p\d+)"
)
# With the name of a variable, and what the manuals of local model servers give as a key.
_NO_VALUE = re.compile(
    r"(true|false|none|null|empty|auto|unknown|\?\?\?)?|(\$|\{|<|--|~?/|\./|\.\.).*|\(withheld.*"
    r"|[\w./-]+\.(json|ya?ml|txt|pem|env)|(?-i:[A-Z_]+_(KEY|KEY_ID|TOKEN|PASSWORD))"
    r"|dummy|unused|not[ _-]needed|ollama|lm-studio|token-abc123|sk-no-key-required",
    re.I | re.S,
)

_NAME = r"(?<![\w.-])(?P<name>[\w.-]{1,80})"
_VALUE = (
    r"""(?:(?P<quote>\\?["'])|(?=\S))(?:(?:Bearer|Basic|Token)\ )?"""
    r"""(?P<value>(?(quote)[^"'\\\n]*|[^\s"'\\&,;)}\]]*))"""
)
# As lookaheads, since one assignment may hold another. A colon in prose is no assignment.
_ASSIGNMENTS = [
    re.compile(f"(?={form})")
    for form in (
        rf"{_NAME}={_VALUE}",
        rf"(?<!\S)(?=-){_NAME} +{_VALUE}",
        rf"""{_NAME}\\?["']: *{_VALUE}""",
        rf"""(?:^|(?<=["'{{,=])) ?{_NAME}: *{_VALUE}(?=["'}},]|$)""",
    )
]
_PASSWORD_IN_URL = re.compile(r"://[^\s/:@]*:(?P<value>[^\s/]+)@(?!sha256:)")
_WELL_KNOWN = re.compile(
    r"(?:://(?=[\w-]+@)|\bBearer |hooks\.slack\.com/\w+/|/api/webhooks/|api\.telegram\.org/bot"
    r"|\bwandb login (?:--\w+ )*"
    r"|(?<![\w-])(?=(?:hf_|sk-|gh[opsur]_|github_pat_|glpat-|xox[abprs]-|wandb_v1_|gsk_|xai-"
    r"|AKIA|ASIA|AIza|eyJ)[\w-]{12}))(?P<value>[\w.+/=:~-]*[\w=])"
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----\s*(?P<value>[\w+/=\s]+)")
_SUSPECT = re.compile(
    r"(?i:key|token|pass|pwd|secret|auth|credential|bearer)|://|wandb|hf_|sk-|gh._|github_pat_"
    r"|glpat-|xox|gsk_|xai-|AKIA|ASIA|AIza|eyJ"
)


def map_texts(setting: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """Settings in which `change` has had each text, with its dotted key."""
    if isinstance(setting, Mapping):
        return {name: map_texts(it, change, _within(key, name)) for name, it in setting.items()}
    if isinstance(setting, list | tuple):
        # In a command's words, a value is named by the flag before it.
        pairs = zip(map(str, [None, *setting]), setting, strict=False)
        return [
            map_texts(it, change, _within(key, flag) if re.fullmatch(r"-+[\w.-]+", flag) else key)
            for flag, it in pairs
        ]
    if isinstance(setting, int) and setting >= 10**5 and "passw" in key.rpartition(".")[2].lower():
        return setting if (text := change(str(setting), key)) == str(setting) else text
    return change(setting, key) if isinstance(setting, str) else setting


def texts(setting: Any) -> list[tuple[str, str]]:
    """Each text in some settings, with its dotted key."""
    found: list[tuple[str, str]] = []

    def note(text: str, key: str) -> str:
        found.append((text, key))
        return text

    map_texts(setting, note)
    return found


def find_secrets(setting: Any) -> dict[str, str]:
    """By value, where each secret is: its dotted key, and the name that it is assigned to."""
    found: dict[str, str] = {}
    for text, key in texts(setting):
        found |= {value: key for value in _of_environment() if len(value) >= 12 and value in text}
        for start, end, name in _spans(text, key):
            found[text[start:end]] = f"{key} ({name})" if name else key
    return found


def holds_secret(text: str, is_code: bool) -> bool:
    """In a file's text. In code, only what stands in quotes is a value."""
    if any(len(value) >= 12 and value in text for value in _of_environment()):
        return True
    for line in (line[:2000] for line in text.splitlines() if _SUSPECT.search(line)):
        pairs = re.findall(r"""([\w.-]+)["'\]]*(?:: *str)? *[:=] *(["']?)([^\s"',]+)""", line)
        if any(_is_secret(name, value) for name, quote, value in pairs if quote or not is_code):
            return True
        parts = re.findall(r"""["'#]([^"']+)""", line) if is_code else [line]
        if "PRIVATE KEY-----" in line or any(any(_spans(part, "")) for part in parts):
            return True
    return False


def without_secrets(text: str, key: str = "", settings: Any = None) -> str:
    """Nor does it keep those of the environment or of `settings`, which an error may quote."""
    for start, end, _ in sorted(_spans(text, key), reverse=True):
        text = text[:start] + "\0" * (end - start) + text[end:]
    for value in sorted({*find_secrets(settings), *_of_environment()}, key=len, reverse=True):
        word = re.escape(value) if len(value) >= 6 else rf"(?<!\w){re.escape(value)}(?!\w)"
        cut_short = rf"|{re.escape(value[:12])}[\w-]*" if len(value) > 12 else ""
        text = re.sub(word + cut_short, "\0", text)
    return re.sub("\0+", WITHHELD, text)


def withhold(setting: Any, key: str = "") -> Any:
    """The same for each text in some settings."""
    return map_texts(setting, without_secrets, key)


def blank_secrets(log: Path, start: int = 0) -> int:
    """Write stars over the environment's secrets in a log, while others may append to it.

    Returns where to start next time.
    """
    secrets = sorted(map(os.fsencode, _of_environment()), key=len, reverse=True)
    return _blank(log, start, secrets)


def _blank(path: Path, start: int, secrets: list[bytes]) -> int:
    with suppress(OSError), path.open("r+b") as file:
        while secrets:
            file.seek(back := max(start - len(secrets[0]), 0))
            block = blanked = file.read(len(secrets[0]) + 2**20)
            for secret in secrets:
                blanked = blanked.replace(secret, b"*" * len(secret))
            if blanked != block:
                file.seek(back)
                file.write(blanked)
            if back + len(block) <= start:
                break
            start = back + len(block)
    return start


def blank_files(folder: Path) -> list[Path]:
    """The same for all text in a folder. Returns the files with a secret that it may not change.

    Stars would break a binary file's checksums, and a file with other names may be a user's.
    """
    # One like `123456` or `postgres` may also be a score, or a part of a column's name.
    secrets = [os.fsencode(it) for it in _of_environment() if len(it) >= 12 or _is_random(it)]
    secrets.sort(key=len, reverse=True)
    left = []
    for place, _, names in os.walk(folder) if secrets and not folder.is_symlink() else ():
        for path in (Path(place, name) for name in names):
            if path.is_symlink() or not path.is_file():
                continue
            with suppress(OSError, ValueError), path.open("rb") as file:  # An empty one has no map.
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    if all(content.find(secret) < 0 for secret in secrets):
                        continue
                    is_text = content.find(b"\0") < 0
                if not (is_text and path.stat().st_nlink == 1 and _blank(path, 0, secrets)):
                    left.append(path)
    return left


def _of_environment() -> frozenset[str]:
    return _of_variables(tuple(os.environ.items()))


@lru_cache(maxsize=1)
def _of_variables(variables: tuple[tuple[str, str], ...]) -> frozenset[str]:
    """Without the shortest, which turn up in any text."""
    values = (text[a:b] for name, text in variables for a, b, _ in _spans(text, name))
    return frozenset(value for value in values if len(value) >= 6)


def _spans(text: str, key: str) -> Iterator[tuple[int, int, str]]:
    """The start and end of each secret in the text under `key`, and any name that it has there."""
    if _is_secret(key, value := re.sub(r"^(Bearer|Basic|Token) ", "", text)):
        yield len(text) - len(value), len(text), ""
        return
    for match in (match for form in _ASSIGNMENTS for match in form.finditer(text)):
        if _is_secret(match["name"], match["value"]):
            yield *match.span("value"), match["name"]
    for match in (*_PASSWORD_IN_URL.finditer(text), *_PRIVATE_KEY.finditer(text)):
        if not _NO_VALUE.fullmatch(match["value"]):
            yield *match.span("value"), ""
    for match in _WELL_KNOWN.finditer(text):
        if _is_random(match["value"]):
            yield *match.span("value"), ""


def _is_secret(name: str, value: str) -> bool:
    words = _words(name).rstrip("0123456789 ")
    if _NO_VALUE.fullmatch(value) or _HONEST_NAME.search(words):
        return False
    if _SECRET_NAME.search(words):
        return True
    if _LIKELY_NAME.search(words) or name.endswith(("_TOKEN", "_PASS")):
        return not _PLAIN.fullmatch(value)
    return bool(_DOUBTFUL_NAME.search(words)) and _is_random(value)


def _is_random(value: str) -> bool:
    """Whether it could be a key, and is not made of words, numbers and short codes."""
    long = (stretch for stretch in re.split(r"[_./:-]", value) if len(stretch) >= 8)
    parts = (part for it in long for part in re.split(r"(?<=[a-z])(?=[A-Z][a-z])", it))
    return bool(re.fullmatch(r"[\w.+/=:~!@#$%^&*-]{6,}", value)) and not all(
        _WORD.fullmatch(part) for part in parts if re.search(r"\w", part)
    )


def _words(name: str) -> str:
    """`logger.api key`, of `logger.apiKey` or `logger.--API_KEY`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[_ -]+", " ", name).lower()
    return spaced.replace(". ", ".").strip()


def _within(key: str, name: object) -> str:
    return f"{key}.{name}" if key else str(name)
