import re

import pytest
import typer
from typer.testing import CliRunner

from rltrials.cli import app


def help_of(*command):
    return CliRunner().invoke(app, [*command, "--help"], prog_name="rltrials").output


def test_help_groups_the_commands_by_job():
    text = help_of()
    sections = re.findall(r"(?m)^(\w.*):\n((?:  .*\n)+)", text)
    groups = {title: re.findall(r"(?m)^  (\S+)", rows) for title, rows in sections}
    assert groups.pop("Options") == ["--version", "--help"]
    assert re.search(r"--version +Show the version", text)
    assert groups["Plan a study"][0] == "new" and "watch" in groups["Run and follow it"]
    listed = [name for names in groups.values() for name in names]
    assert sorted(listed) == sorted(typer.main.get_command(app).list_commands(None))


@pytest.mark.parametrize("name", typer.main.get_command(app).list_commands(None))
def test_a_commands_help_names_its_arguments_and_gives_no_flag_a_type(name):
    text = help_of(name)
    assert re.match(rf"Usage: rltrials {name} [\[A-Z]", text)
    assert "<bool" not in text and "None" not in text
