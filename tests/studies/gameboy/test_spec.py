import zipfile
from pathlib import Path

import pytest
from PIL import Image

from rltrials.api.component import Site
from rltrials.errors import UserError
from rltrials.plan.kinds import build_environment
from rltrials_studies.gameboy.factory import GameBoy
from rltrials_studies.gameboy.ram import Variable
from rltrials_studies.gameboy.spec import load_spec, locate


def gameboy(**settings):
    return build_environment({"kind": "gameboy", **settings}, {}, "environment")


def test_bytes_of_pokemon_red_decode_with_the_bundled_addresses():
    memory = bytearray(0x10000)
    memory[0xD16C:0xD16E] = b"\x00\x16"
    memory[0xD18C:0xD18F] = b"\x06\x01\x04"
    memory[0xD347:0xD34A] = b"\x00\x31\x75"
    memory[0xD35E], memory[0xD361], memory[0xD362] = 40, 3, 5
    memory[0xD74B], memory[0xCFC4] = 0b0100, 0b1110
    values = load_spec("lantern").reader()(memory)
    assert {name: value for name, value in values.items() if value} == {
        **{"hp": 22, "level": 6, "max_hp": 260, "money": 3175},
        **{"map": 40, "x": 5, "y": 3, "got_companion": 1},
    }


def test_little_endian_with_a_mask():
    variable = Variable(address=0x8001, size=2, encoding="little_endian", mask=0x0FFF)
    assert variable.reader()(bytes(0x8000) + b"\xff\x34\x12\xff") == 0x234


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("variables.hp.adress", 1, "variables.hp: unknown key 'adress'. Did you mean 'address'"),
        ("variables.hp.address", 0xFFFF, "variables.hp: 2 bytes from 0xFFFF run past"),
        ("variables.hp.address", "D16C", "variables.hp.address: write 'D16C' as 0xD16C"),
        ("variables.hp.address", 9800, "write 9800 as 0x9800"),
        ("variables.text.mask", 0x100, "variables.text: the mask 0x100 does not fit"),
        ("variables.got_oil", {"address": 0xC000}, "'got_oil' is the name of both"),
        ("flags.got_oil.bit", 8, "flags.got_oil.bit: .* 7, got 8"),
        ("flags.got_oil.bit", 0, "'delivered_oil' and 'got_oil' are the same bit"),
        ("flags.got_oil.reward", -1, "flags.got_oil.reward"),
        ("milestones.badge.when", {"badge": 1}, "milestones.badge: .* Did you mean 'badges'"),
        ("milestones.badge.when", {"x": {"min": 2, "max": 1}}, "min 2 is above max 1"),
        ("milestones.badge.when", {"x": {}}, "when.x: give a value"),
        ("symbolic", [{"variable": "x"}], "symbolic.0: give exactly one of"),
        ("symbolic", [{"variable": "hp", "over": "maxhp"}], "symbolic.0: .* mean 'max_hp'"),
        ("states.post_intro.after", "post_badge", "leads in a circle"),
        ("states.post_badge.after", "prekeeper", "Did you mean 'pre_keeper'"),
        ("states.post_badge.checks", {"gold": 1}, "states.post_badge: no variable or flag 'gold'"),
        ("states.post_badge.script", [{"name": "s", "press": "x", "until": {"x": 1}}], "got 'x'"),
        ("states.post_badge.script", [], "reflexes interrupt a script"),
        ("variables.text.count", 1, "variables.text: count compares whole bytes"),
        ("rewards", {"mony": 1}, "rewards: .* Did you mean 'money'"),
        ("party.count", "members", "party: no variable or flag 'members'"),
        ("tile_map", 0xFF00, "tile_map"),
        ("sha1", "abc", "sha1"),
    ],
)
def test_a_fault_in_a_spec_is_named(lantern, write_spec, key, value, message):
    *parents, last = key.split(".")
    block = lantern
    for parent in parents:
        block = block[parent]
    block[last] = value
    with pytest.raises(UserError, match=f"(?s)mine.yaml is not valid.*{message}"):
        gameboy(game=write_spec(lantern))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"game": "lantren"}, "Did you mean 'lantern'"),
        ({"start": "post-intro"}, "Did you mean 'post_intro'"),
        ({"frames_per_action": 8}, r"frames_held \(8\) must be below frames_per_action \(8\)"),
        ({"rewards": {"time": -1}}, "environment.rewards.time"),
        ({"rewards": {"tiles": 1}}, "Did you mean 'tile'"),
    ],
)
def test_a_fault_in_the_settings_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        gameboy(**settings)


def test_the_hash_follows_what_a_spec_means_and_nothing_else(lantern, write_spec):
    bundled = gameboy().identity()
    lantern["title"] = "Renamed"  # Writing also drops comments, sorts keys and moves the file.
    lantern["maps"][0] = lantern["states"]["post_intro"]["script"][0]["name"] = "renamed"
    assert gameboy(game=write_spec(lantern)).identity() == bundled
    lantern["flags"]["got_oil"]["reward"] = 4
    assert gameboy(game=write_spec(lantern, "other")).identity() != bundled


def test_arms_share_a_save_state_unless_they_start_elsewhere():
    def key(**settings):
        return gameboy(**settings).recipes()[0].key

    assert key() == key(observation="symbolic", frames_per_action=12) != key(start="pre_keeper")


def test_a_missing_zipped_or_wrong_rom_is_refused_with_the_expected_hash(tmp_path):
    rom = locate("lantern").with_suffix(".gb").read_bytes()
    (tmp_path / "wrong.gb").write_bytes(rom[:-1] + b"\x01")
    (tmp_path / "right.gb").write_bytes(rom)
    with zipfile.ZipFile(tmp_path / "rom.zip", "w") as archive:
        archive.writestr("lantern.gb", rom)
    (recipe,) = GameBoy().recipes()
    recipe.check(Site(tmp_path, plan_keys={"rom": tmp_path / "right.gb"}))
    for name, why in [("no.gb", "No such"), ("rom.zip", "unpack"), ("wrong.gb", "another file")]:
        with pytest.raises(UserError, match=f"{name}.*{why}.*{recipe.spec.sha1[0]}"):
            recipe.check(Site(tmp_path, plan_keys={"rom": tmp_path / name}))


def test_a_save_state_is_the_same_each_time_it_is_made(tmp_path):
    (recipe,) = GameBoy().recipes()
    assert recipe.build(Site(tmp_path / "a")) == recipe.build(Site(tmp_path / "b"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"script": [{"name": "climb", "press": "up", "until": {"y": 0}, "limit": 3}]},
            r"stage 'climb' is not done after 3 presses \(y is 3, expected 0\)",
        ),
        ({"checks": {"level": {"min": 6}}}, r"checks fail \(level is 5, expected at least 6\)"),
    ],
)
def test_a_failing_script_is_named_and_leaves_a_screenshot(
    lantern, write_spec, tmp_path, change, message
):
    lantern["states"]["post_companion"] |= change
    (recipe,) = gameboy(game=write_spec(lantern), start="post_errand").recipes()
    site = Site(tmp_path / "inputs")
    with pytest.raises(UserError, match=f"'post_companion'.*{message}") as raised:
        recipe.build(site)
    picture = Image.open(Path(str(raised.value).split(" is in ")[1].rstrip(".")))
    assert (picture.size, len(picture.getcolors())) == ((160, 144), 4)
    assert not site.folder(recipe).exists()


def test_a_pause_spares_presses_that_a_slow_screen_does_not_need(lantern, write_spec, tmp_path):
    lantern["states"]["post_intro"]["script"][0]["limit"] = 2
    with pytest.raises(UserError, match="stage 'title' is not done after 2 presses"):
        gameboy(game=write_spec(lantern)).recipes()[0].build(Site(tmp_path))
    lantern["states"]["post_intro"]["script"][0]["pause"] = 300
    assert gameboy(game=write_spec(lantern, "slow")).recipes()[0].build(Site(tmp_path))


def test_a_game_needs_no_more_than_a_variable_and_a_state(make, lantern, write_spec):
    script = [
        {"name": "boot", "press": ["wait", "START"], "until": {"begun": True}, "limit": 200},
    ]
    game = write_spec(
        {
            "title": "Bare",
            "sha1": lantern["sha1"],
            "variables": {"begun": {"address": 0xCFC4}},
            "states": {"first": {"script": script, "checks": {"begun": 1}}},
        }
    )
    env = make(game=game, start="first", observation="hybrid", max_steps=1)
    env.reset(seed=0)
    _, reward, _, truncated, info = env.step(0)
    assert (reward, truncated) == (-0.002, True)
    assert not {"badge", "level", "maps", "tiles"} & info["metrics"].keys()
