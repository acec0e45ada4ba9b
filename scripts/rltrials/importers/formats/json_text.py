"""The values in a file of JSON or of JSON Lines."""

import json
import re
from typing import Any

from rltrials.errors import UserError
from rltrials.importers.files import LogFile

_SPACE = re.compile(r"[\s\ufeff\x1a]*")


def load_values(file: LogFile) -> list[tuple[int, Any]]:
    """Each value with the line on which it starts. A file named `.json` may hold lines too."""
    text = file.read_text()
    decoder = json.JSONDecoder(object_pairs_hook=_unique)
    values: list[tuple[int, Any]] = []
    line, counted, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # One run's log then ends a step sooner, while a table would lose a run.
            is_last = text.startswith("\n{", start - 1) and "\n" not in text[start:]
            if values and is_last and "seed" in file.names:
                file.warnings.append(f"{file.path} is cut off in line {line}, which was left out.")
                break
            raise UserError(
                f"{file.path}, line {error.lineno}: not valid JSON ({error.msg}). Fix the file."
            ) from None
        except RecursionError:
            raise UserError(f"{file.path} is nested too deeply to hold scores.") from None
        except ValueError as error:
            raise UserError(f"{file.path}: {error}. Fix the file.") from None
        values.append((line, value))
        file.check_rows(len(values))
    return values


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {max(keys, key=keys.count)!r} is given twice")
    return content
