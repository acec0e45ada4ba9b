"""`rltrials new`, which copies a starter plan or a bundled study into a user's folder."""

import json
import re
import shlex
from contextlib import suppress
from os.path import lexists
from pathlib import Path
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from rltrials.api import plugins
from rltrials.api.settings.base import normalize_key
from rltrials.api.settings.types import Name
from rltrials.api.settings.yaml_reader import read_yaml
from rltrials.errors import UserError, suggest
from rltrials.plan.schema import plan_schema
from rltrials.storage.files import write_text
from rltrials.workflow.bundle import BUNDLE

SCHEMA = "plan.schema.json"
YAML_KEYWORDS = ("true", "false", "yes", "no", "on", "off", "null")
EXAMPLES = {
    "gymnasium": "gymnasium",
    "suite": "suite",
    "script": "script",
    "language": "text",
    "dataset": "dataset",
}


def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The study's name.")],
    starter: Annotated[
        str,
        typer.Option(
            "--from",
            help="gymnasium, suite, script, dataset, language, or an installed study or starter.",
        ),
    ] = "gymnasium",
) -> None:
    """Write a commented starter plan, NAME.yaml, into this folder."""
    plan, *others = write_starter(name, starter, Path())
    print(f"Wrote {', '.join(map(str, [plan, *others]))}. Edit the plan, and then:")
    for command in ("register", "run"):
        print(f"  {shlex.join(['rltrials', command, str(plan)])}")


def starters() -> dict[str, Path]:
    examples = {
        name: BUNDLE / "examples" / folder / "plan.yaml" for name, folder in EXAMPLES.items()
    }
    return examples | {name: it for name, it in plugins.starters().items() if name not in examples}


def write_starter(name: str, starter: str, folder: Path) -> list[Path]:
    """Returns the files written, the plan first. A file of the user's is never replaced."""
    name, starter, known = name.removesuffix(".yaml"), normalize_key(starter), starters()
    try:
        name = TypeAdapter(Name).validate_python(name)
    except ValidationError as error:
        raise UserError(f"The name {error.errors()[0]['ctx']['error']}.") from None
    if starter not in known:
        raise UserError(f"--from: there is no starter {starter!r}. {suggest(starter, known)}")
    source, plan = known[starter], folder / f"{name}.yaml"
    if lexists(plan):
        raise UserError(f"{plan} exists already. Choose another name.")

    text = re.sub(r"(?m)^# yaml-language-server:.*\n", "", source.read_text(encoding="utf-8"))
    plain = re.fullmatch(r"[A-Za-z][\w-]*", name) and name.lower() not in YAML_KEYWORDS
    study = name if plain else f'"{name}"'
    text = re.sub(r"(?m)^study: \S+", f"study: {study}", text)
    write_text(plan, f"# yaml-language-server: $schema={SCHEMA}\n{text}")

    patterns = ("*.py", "*.jsonl") if source.name == "plan.yaml" else (f"{starter}/*",)
    wanted = [path for pattern in patterns for path in source.parent.glob(pattern)]
    if name == read_yaml(source)["study"]:  # Under its own name, it keeps its registration.
        wanted += source.parent.glob(f"{name}.registration.json")
    places = {folder / path.relative_to(source.parent): path for path in sorted(wanted)}
    copied = [place for place in places if not lexists(place)]
    for place in copied:
        write_text(place, places[place].read_text(encoding="utf-8"))
    return [plan, *copied, *_write_schema(folder / SCHEMA)]


def _write_schema(path: Path) -> list[Path]:
    """It takes the place only of a schema of ours, which may be that of an earlier release."""
    schema, is_ours = plan_schema(), not lexists(path)
    with suppress(OSError, ValueError, LookupError, TypeError):
        is_ours = json.loads(path.read_bytes())["description"] == schema["description"]
    if not is_ours or path.is_symlink():
        return []
    write_text(path, json.dumps(schema, indent=1) + "\n")
    return [path]
