from pathlib import Path

import jsonschema
import pytest

from rltrials.api.settings.base import merge
from rltrials.api.settings.yaml_reader import read_yaml
from rltrials.plan.schema import plan_schema

ROOT = Path(__file__).parents[2]
PLANS = [ROOT / "config.yaml", *ROOT.glob("studies/*.yaml"), *ROOT.glob("examples/*/plan.yaml")]


@pytest.fixture(scope="module")
def editor():
    schema = plan_schema()
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


@pytest.mark.parametrize("path", PLANS, ids=lambda path: str(path.relative_to(ROOT)))
def test_an_editor_accepts_every_plan_that_ships(editor, path):
    editor.validate(read_yaml(path))


@pytest.mark.parametrize(
    ("overlay", "is_valid"),
    [
        ({"budget": "10M", "learner": {"learning_rate": "3e-4"}}, True),
        ({"arms": {"a": None, "b": {"learner": {"kind": "a2c"}}}}, True),
        ({"environment": {"kind": "my_task:Task", "anything": 1}}, True),
        ({"budget": "many"}, False),
        ({"budget": 0}, False),
        ({"sedes": [1]}, False),
        ({"environment": {"kind": "gamegear"}}, False),
        ({"learner": {"learning_rat": 0.1}}, False),
        ({"learner": {"gamma": 2}}, False),
        ({"arms": {"pixel": {"environment": {"observation": "sound"}}}}, False),
    ],
)
def test_an_editor_finds_mistakes_in_blocks_and_arms(editor, overlay, is_valid):
    assert editor.is_valid(merge(read_yaml(ROOT / "config.yaml"), overlay)) == is_valid
