import sys
from pathlib import Path

import pytest

from rltrials.api.component import Site
from rltrials_studies.gameboy.factory import GameBoy

# ShardWorker processes import the test environments by name.
sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """With the bundled game's first save states."""
    site = Site(tmp_path_factory.mktemp("inputs"))
    for recipe in GameBoy(start=["post_intro", "post_companion", "post_errand"]).recipes():
        site.folder(recipe).mkdir()
        recipe.build(site)
    return site
