"""What can be checked without running a page: its commands, plans, copied files and pointers."""

import re
import runpy
import shlex
from pathlib import Path

import jsonschema
import typer
import yaml
from markdown.extensions.toc import slugify

from rltrials.cli import app
from rltrials.cli.options import one_setting_a_flag
from rltrials.plan.schema import plan_schema
from rltrials.workflow.snakemake_adapter import parse_arguments

ROOT = Path(__file__).parents[2]
PAGES = sorted({*ROOT.glob("docs/**/*.md")} - {*ROOT.glob("docs/studies/*")})


def test_the_generated_pages_and_the_schema_are_those_of_the_code(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs")
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["generated_files"]().items():
        assert path.read_text() == text, "Run docs/generate.py."


def test_every_command_has_valid_options(blocks):
    group = typer.main.get_command(app)
    shell = "".join(text for page in PAGES for language, text in blocks(page) if language == "sh")
    lines = re.findall(r"(?m)^rltrials (.*)", shell)
    assert len(lines) > 10
    for name, *words in (shlex.split(line, comments=True) for line in lines):
        context = group.get_command(None, name).make_context(name, one_setting_a_flag(words))
        if name == "run":
            parse_arguments(list(context.params["arguments"] or ()))


def test_every_part_of_a_plan_fits_the_schema(blocks):
    validator = jsonschema.Draft7Validator(plan_schema())
    texts = [text for page in PAGES for language, text in blocks(page) if language == "yaml"]
    assert len(texts) > 10
    for text in texts:
        if not text.startswith(("# In ", "# catch.yaml")):
            validator.validate({"study": "a", "seeds": [1], "budget": 1} | yaml.safe_load(text))


def test_the_files_that_a_guide_quotes_are_those_of_the_examples(blocks):
    for guide, language, file in [
        ("environments", "py", "text/shelves.py"),
        ("datasets", "py", "dataset/rewards.py"),
        ("own-game", "yaml", "own-game/catch.yaml"),
        ("packages", "toml", "package/pyproject.toml"),
    ]:
        quoted = dict(blocks(f"guides/{guide}.md"))[language].removeprefix("# catch.yaml\n")
        assert quoted in (ROOT / "examples" / file).read_text()


def test_the_guide_quotes_the_whole_plan_of_the_hydra_example(blocks):
    plan = (ROOT / "examples/hydra/plan.yaml").read_text()
    assert ("yaml", plan) in blocks("guides/scripts.md") and len(plan.splitlines()) <= 20


def test_the_pages_that_other_files_point_to_exist():
    """MkDocs checks the links within the manual."""
    patterns = ("*.md", "*.yaml", "scripts/**/*.py", "scripts/**/*.yaml", "scripts/**/*.j2")
    patterns += ("studies/*.yaml", "profiles/*/*", "examples/*/*.c", "benchmarks/*.py")
    text = "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
    pointers = set(re.findall(r"\b(docs/[\w/-]+\.md)(?:#([\w-]+))?", text))
    assert len(pointers) > 10
    for page, anchor in pointers:
        headings = re.findall(r"(?m)^#+ (.*)", (ROOT / page).read_text())
        assert not anchor or anchor in [slugify(heading, "-") for heading in headings], page
