"""States that are the user's own files."""

import hashlib
import io
import shlex
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest

from rltrials.api.component import Site
from rltrials.errors import UserError
from rltrials.storage.runs import PreparedRecord
from rltrials_studies.gameboy.emulator import Emulator, PyBoy
from rltrials_studies.gameboy.factory import GameBoy
from rltrials_studies.gameboy.inspection import describe
from rltrials_studies.gameboy.recipes import SaveState
from rltrials_studies.gameboy.spec import read_rom

ROM = read_rom("lantern", None)


@pytest.fixture
def game(lantern, write_spec):
    """Lantern Quest, with post_companion left to the user."""
    for key in ("script", "reflexes"):
        del lantern["states"]["post_companion"][key]
    return write_spec(lantern)


@pytest.fixture
def own(tmp_path):
    (tmp_path / "states/mine").mkdir(parents=True)
    return Site(tmp_path / "results/inputs", plan_keys={"states": tmp_path / "states"})


@pytest.fixture
def give(make, own):
    """Writes a state as stock PyBoy does: with sound, in green, and with a button down."""

    def give(file, start="post_companion", frames=1):
        env = make(start=start)
        env.reset(seed=0)
        green = (0x9BBC0F, 0x8BAC0F, 0x306230, 0x0F380F)
        pyboy = PyBoy(io.BytesIO(ROM), window="null", color_palette=green, log_level="ERROR")
        pyboy.load_state(io.BytesIO(env.emulator.save()))
        pyboy.button_press("b")
        pyboy.tick(frames + 1)
        path = own.states / "mine" / file
        with path.open("wb") as opened:
            pyboy.save_state(opened)
        pyboy.stop(save=False)
        return path

    return give


def prepare(recipe, site):
    recipe.check(site)
    made = recipe.build(site)
    PreparedRecord(made=made).write(site.folder(recipe) / "prepared.json")
    return made


def test_a_played_state_is_recorded_and_tidied_but_not_hashed(game, own, give, make):
    settings = GameBoy(game=game, start="post_companion")
    before, (recipe,) = settings.identity(), settings.recipes()
    path = give("post_companion.state")
    made = prepare(recipe, own)
    assert settings.identity() == before
    assert made["played_sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    scripted = make(start="post_companion")
    scripted.reset(seed=0)
    with closing(Emulator(ROM, 24, 8, draw=True)) as emulator:
        emulator.load(recipe.path(own).read_bytes())
        assert (emulator.screen() == scripted.emulator.screen()).all()
        emulator.memory[0xFF00] = 0x10  # Reads A, B, SELECT and START, each 0 while down.
        assert emulator.memory[0xFF00] & 0x0F == 0x0F


def test_a_script_goes_on_from_a_played_state(game, own, give):
    recipe = SaveState(game=game, state="post_errand")
    with pytest.raises(UserError, match=r"mine/post_companion.state is missing.*--save post_comp"):
        recipe.check(own)
    give("post_companion.state")
    assert prepare(recipe, own)["played"] == "post_companion"
    assert describe(recipe.spec, recipe.path(own))["states"] == ["post_errand"]


def test_a_wrong_or_damaged_state_is_refused(game, own, give):
    recipe = SaveState(game=game, state="post_companion")
    path = give("post_companion.state", start="post_intro")
    with pytest.raises(UserError, match="level is 0, expected 5; map is 1, expected 0"):
        recipe.check(own)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match=r"no save state of this ROM.*cut short"):
        recipe.check(own)


def test_a_study_is_held_to_the_file_that_it_began_with(game, own, give, tmp_path, capsys):
    recipe = SaveState(game=game, state="post_companion")
    give("post_companion.state")
    prepare(recipe, own)
    recipe.warn_if_replaced(own)
    assert not capsys.readouterr().err
    give("post_companion.state", frames=9)
    recipe.warn_if_replaced(own)
    assert "post_companion.state has changed" in capsys.readouterr().err
    with pytest.raises(UserError, match="made from another file") as raised:
        recipe.check(own)
    recipe.check(replace(own, inputs=tmp_path / "afresh/inputs"))
    subprocess.run(shlex.split(str(raised.value).split("`")[1]), check=True)
    recipe.check(own)


def test_a_study_is_held_to_the_rom_that_it_began_with(lantern, write_spec, own, tmp_path):
    (tmp_path / "blue.gb").write_bytes(blue := ROM[:-1] + b"\x01")
    lantern["sha1"] = [lantern["sha1"], hashlib.sha1(blue).hexdigest()]
    recipe = SaveState(game=write_spec(lantern), state="post_intro")
    prepare(recipe, own)
    with pytest.raises(UserError, match=f"made from the ROM with SHA-1 {lantern['sha1'][0]}"):
        recipe.check(replace(own, plan_keys={**own.plan_keys, "rom": tmp_path / "blue.gb"}))


def test_a_file_stands_in_for_a_failing_script_only_by_name_and_on_record(
    lantern, write_spec, own, give, capsys
):
    lantern["states"]["post_intro"]["script"][0] |= {"press": "wait", "limit": 5}
    recipe = SaveState(game=write_spec(lantern), state="post_companion")
    with pytest.raises(UserError, match=r"stage 'title'.*--save post_intro --stand-in"):
        recipe.build(own)
    path = give("post_intro.state", start="post_intro")
    with pytest.raises(UserError, match=r"would be ignored.*post_intro.stand-in.state"):
        recipe.check(own)
    path = path.rename(path.with_name("post_intro.stand-in.state"))
    made = prepare(recipe, own)
    assert made["stand_in_sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert "stands in for the script of post_intro" in capsys.readouterr().err
    path.unlink()
    with pytest.raises(UserError, match="another file than today's script"):
        recipe.check(own)


def test_a_stand_in_cannot_join_a_study_that_began_with_the_script(game, own, give):
    recipe = SaveState(game=game, state="post_intro")
    prepare(recipe, own)
    give("post_intro.stand-in.state", start="post_intro")
    with pytest.raises(UserError, match=r"made from its script.*remove that file"):
        recipe.check(own)
