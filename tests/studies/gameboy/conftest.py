import contextlib

import pytest
import yaml

from rltrials.api.component import Site
from rltrials.api.settings.yaml_reader import read_yaml
from rltrials_studies.gameboy.factory import GameBoy
from rltrials_studies.gameboy.spec import locate


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    return Site(inputs=tmp_path_factory.mktemp("inputs"))


@pytest.fixture
def make(site):
    """Opens environments on the real emulator, building each save state at its first use."""
    with contextlib.ExitStack() as opened:

        def make(render_mode=None, **settings):
            game = GameBoy(**settings)
            for recipe in game.recipes():
                if not site.folder(recipe).exists():
                    recipe.build(site)
            return opened.enter_context(game.make(site, render_mode=render_mode))

        yield make


@pytest.fixture
def lantern():
    """The bundled spec as plain data, to be edited."""
    return read_yaml(locate("lantern"))


@pytest.fixture
def write_spec(tmp_path):
    """Writes a user's spec with the bundled ROM beside it, and returns the spec's path."""

    def write(spec, name="mine"):
        path = tmp_path / f"{name}.yaml"
        path.write_text(yaml.safe_dump(spec))
        path.with_suffix(".gb").write_bytes(locate("lantern").with_suffix(".gb").read_bytes())
        return str(path)

    return write
