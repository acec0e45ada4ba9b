"""The spec of Pokemon Red, against bytes seen in real save states and the pokered disassembly."""

import io
import json
from contextlib import closing

import pytest

from rltrials.api.component import Site
from rltrials.errors import UserError
from rltrials_studies.gameboy.button_scripts import buttons
from rltrials_studies.gameboy.commands import inspect
from rltrials_studies.gameboy.emulator import Emulator
from rltrials_studies.gameboy.episode import EpisodeState
from rltrials_studies.gameboy.factory import GameBoy
from rltrials_studies.gameboy.observations import ObservationBuilder
from rltrials_studies.gameboy.savefiles import blank_rom
from rltrials_studies.gameboy.spec import load_spec

SPEC = load_spec("pokemon_red")

# The four states that PokemonRedExperiments publishes, as far as the spec reads them.
INIT = {0xD35E: "26", 0xD361: "06 03", 0xC109: "04", 0xD347: "00 30 00", 0xD355: "03"}
INIT |= {0xD60C: "01", 0xD732: "01", 0xCC26: "01", 0xD125: "01"}
FAST_TEXT = INIT | {0xD355: "01", 0xCC26: "05"}
POKEDEX = FAST_TEXT | {0xD35E: "28", 0xD361: "03 05", 0xD347: "00 31 75", 0xCC26: "00"}
POKEDEX |= {0xD163: "01 B1 FF", 0xD16B: "B1 00 16", 0xD18C: "06 00 16"}
POKEDEX |= {0xD747: "01", 0xD74B: "AF", 0xD74E: "03", 0xD7EB: "81"}
BALLS = POKEDEX | {0xD347: "00 09 75", 0xCC26: "02", 0xD125: "0D"}
SQUIRTLE = [{"level": 6, "hp": 22, "max_hp": 22}]
STORY = ["followed_oak_into_lab", "got_starter", "battled_rival_in_oaks_lab", "got_pokedex"]
STORY += ["got_oaks_parcel"]

FLAGS = {  # The index of each in wEventFlags, and its weight.
    "followed_oak_into_lab": (0x000, 5),
    "got_town_map": (0x018, 5),
    "got_starter": (0x022, 15),
    "battled_rival_in_oaks_lab": (0x023, 15),
    "got_pokeballs_from_oak": (0x024, 10),
    "got_pokedex": (0x025, 30),
    "got_oaks_parcel": (0x039, 15),
    "beat_pewter_gym_trainer_0": (0x072, 50),
    "got_tm34": (0x076, 50),
    "beat_brock": (0x077, 200),
    "beat_viridian_forest_trainer_0": (0x562, 35),
    "beat_viridian_forest_trainer_1": (0x563, 35),
    "beat_viridian_forest_trainer_2": (0x564, 35),
    "beat_route22_rival_1st_battle": (0x525, 75),
    "got_bike_voucher": (0x151, 1),
}


def poke(memory, pokes):
    for address, text in pokes.items():
        memory[address : address + len(text.split())] = bytes.fromhex(text)
    return memory


def dump(pokes):
    return bytes(poke(bytearray(0x10000), pokes)[0xC000:0xE000])


def state(pokes):
    """Saved by PyBoy, on a blank cartridge of Pokemon Red's kind."""
    with closing(Emulator(blank_rom(False, 0x13, 0x03), 1, 0, False)) as emulator:
        emulator.wait(100)
        emulator.memory[0xC000:0xE000] = list(dump(pokes))
        return emulator.save()


def version_7(pokes):
    """The layout of the published states, which are 142,586 bytes with work RAM at 101,261."""
    file = io.BytesIO(b"\x07" + bytes(142_585))
    file.seek(101_261)
    file.write(dump(pokes))
    return file.getvalue()


@pytest.fixture
def decode(tmp_path, capsys):
    def decode(pokes, form=dump):
        (tmp_path / "file").write_bytes(form(pokes))
        inspect("pokemon_red", tmp_path / "file")
        return json.loads(capsys.readouterr().out)

    return decode


@pytest.mark.parametrize("form", [dump, state, version_7])
@pytest.mark.parametrize(
    ("pokes", "expected"),
    [
        (INIT, [38, "Bedroom", 3, 6, 3000, 0, [], [], []]),
        (FAST_TEXT, [38, "Bedroom", 3, 6, 3000, 0, [], [], ["s0_post_intro"]]),
        (POKEDEX, [40, "Oak's lab", 5, 3, 3175, 0, SQUIRTLE, STORY, []]),
        (BALLS, [40, "Oak's lab", 5, 3, 975, 0, SQUIRTLE, STORY, []]),
    ],
)
def test_the_bytes_of_real_states_decode(decode, form, pokes, expected):
    found = decode(pokes, form)
    keys = ["map", "map_name", "x", "y", "money", "badges", "party", "flags", "states"]
    assert [found[key] for key in keys] == expected


def test_each_flag_is_the_bit_of_its_event_index(decode):
    for name, (index, _) in FLAGS.items():
        assert decode({0xD747 + index // 8: f"{1 << index % 8:02X}"})["flags"] == [name]
    weights = {name: flag.reward for name, flag in SPEC.flags.items()}
    assert weights == {name: weight for name, (_, weight) in FLAGS.items()}
    assert sum(weights.values()) == 576


def test_six_party_slots_are_big_endian_and_empty_ones_are_left_out(decode):
    hp = [0xD16C, 0xD198, 0xD1C4, 0xD1F0, 0xD21C, 0xD248]
    level = [0xD18C, 0xD1B8, 0xD1E4, 0xD210, 0xD23C, 0xD268]
    max_hp = [0xD18D, 0xD1B9, 0xD1E5, 0xD211, 0xD23D, 0xD269]
    pokes = {}
    for slot in range(6):
        pokes |= {hp[slot]: f"01 0{slot}", level[slot]: f"5{slot}", max_hp[slot]: f"01 2{slot}"}
    party = [{"level": 80 + n, "hp": 256 + n, "max_hp": 288 + n} for n in range(6)]
    assert decode(pokes | {0xD163: "06"})["party"] == party
    assert decode(pokes | {0xD163: "02"})["party"] == party[:2]
    with pytest.raises(UserError, match="not from Pokemon Red or Blue: its party has 7"):
        decode({0xD163: "07"})


@pytest.mark.parametrize(
    ("number", "name", "milestones"),
    [
        (0, "Pallet Town", []),
        (1, "Viridian City", []),
        (2, "Pewter City", ["pewter"]),
        (3, "Cerulean City", ["cerulean"]),
        (14, "Route 3", ["route_3"]),
        (51, "Viridian Forest", ["forest"]),
        (60, "Mt. Moon B1F", ["mt_moon"]),
        (200, None, []),
    ],
)
def test_maps_have_their_names_and_milestones(decode, number, name, milestones):
    found = decode({0xD35E: f"{number:02X}"})
    assert (found["map"], found["map_name"], found["milestones"]) == (number, name, milestones)


def test_the_badge_milestone_is_the_boulder_bit(decode):
    reached = ["badge" in decode({0xD356: byte})["milestones"] for byte in ("01", "02", "03")]
    assert reached == [True, False, True]


@pytest.mark.parametrize(
    ("name", "pokes"),
    [
        ("s0_post_intro", FAST_TEXT),
        ("s1_post_starter", POKEDEX | {0xD74B: "8F", 0xD74E: "00", 0xD7EB: "00"}),
        ("s2_pre_brock", POKEDEX | {0xD35E: "02"}),
        ("s3_post_brock", POKEDEX | {0xD35E: "36", 0xD755: "C4", 0xD356: "01"}),
    ],
)
def test_a_state_needs_its_story_a_free_player_and_a_clear_canary(decode, name, pokes):
    assert decode(pokes)["states"] == [name]
    for address, byte, check in [
        (0xD771, "02", "got_bike_voucher"),
        (0xD057, "01", "battle"),
        (0xCFC4, "01", "text"),
        (0xCD6B, "F0", "ignored_buttons"),
        (0xD730, "20", "scripted"),
        (0xCFC5, "04", "walking"),
    ]:
        assert f"{check} is " in decode(pokes | {address: byte})["failed_checks"][name]


def test_the_first_state_has_no_event_at_all(decode):
    faults = decode(FAST_TEXT | {0xD886: "80"})["failed_checks"]["s0_post_intro"]
    assert faults == "clear_event_bytes is 319, expected 320"


def test_the_features_hide_stale_menus_battles_and_party_slots():
    shown = {"observation": "symbolic", "symbols": ["features"]}
    observe = ObservationBuilder(GameBoy(game="pokemon_red", start="s0_post_intro", **shown))

    def features(pokes):
        values = SPEC.reader()(poke(bytearray(0x10000), POKEDEX | pokes))
        return observe(None, values, EpisodeState()).tolist()

    menu = {0xCC24: "02 0B 03", 0xCC28: "06"}
    battle = {0xD015: "00 10", 0xD023: "00 16", 0xCFE6: "00 05", 0xCFF4: "00 0F"}
    second = {0xD198: "00 10", 0xD1B8: "03 00 10"}
    for stale, live in [(menu, {0xC3FF: "ED"}), (battle, {0xD057: "01"}), (second, {0xD163: "02"})]:
        assert features(stale) == features({})
        assert features(stale | live) != features(live)


def test_without_a_rom_a_run_is_hashed_and_then_refused(tmp_path):
    (recipe,) = GameBoy(game="pokemon_red", start="s2_pre_brock").recipes()
    assert recipe.key.startswith("save-state-")
    red = "ea9bcae617fdf159b045185467ae58b2e4a48b9a"
    with pytest.raises(UserError, match=f"No ROM.*Pokemon Red.*{red}.*--config rom=PATH"):
        recipe.check(Site(tmp_path))


class Intro:
    """The intro as the disassembly reads, in presses of 24 frames. It is not the game itself.

    A press that would derail the real intro fails here, even one made just as a menu appears.
    """

    def __init__(self, names, delay):
        self.memory, self._names, self._delay = bytearray(0x10000), names, delay
        self.screens = self._play()
        next(self.screens)

    def _await(self, wanted, harmful=()):
        while (button := (yield)) != wanted:
            assert button not in harmful

    def _load(self, presses, harmful=()):
        for left in reversed(range(presses)):
            button = yield
            assert left or button not in harmful

    def _menu(self, last, keys, choice, harmful):
        poke(self.memory, {0xCC24: "02 01 00", 0xCC28: f"{last} {keys}", 0xC3C9: "ED"})
        while (button := (yield)) != "a":
            assert button not in harmful
            if button == "down":
                self.memory[0xCC26] += 1
                self.memory[0xC3C9] = 0x7F
        assert self.memory[0xCC26] == choice
        self.memory[0xC3C9] = 0x7F

    def _speech(self):
        for _ in range(20):
            yield from self._load(self._delay)
            yield from self._await("b", harmful=["a"])

    def _play(self):
        memory, delay = self.memory, self._delay
        yield from self._load(12)
        yield from self._await("start")
        poke(memory, {0xD158: "8D 88 8D 93 84 8D", 0xD34A: "92 8E 8D 98"})
        yield from self._load(6)
        yield from self._await("start")
        yield from self._load(4 * delay, harmful=["start", "a", "b"])
        poke(memory, {0xD088: "01", 0xD355: "03"})
        yield from self._menu("01", "0B", 1, harmful=["start", "b"])
        yield from self._load(delay)
        memory[0xCC24] = 3
        yield from self._await("left", harmful=["b", "start", "down", "right"])
        memory[0xD355] = 1
        yield from self._await("b", harmful=["right"])
        yield from self._load(delay, harmful=["b"])
        yield from self._menu("01", "0B", 0, harmful=["b"])
        poke(memory, {0xD35E: "26", 0xD361: "06 03", 0xD347: "00 30 00"})
        for address, name in zip((0xD158, 0xD34A), self._names, strict=True):
            yield from self._speech()
            yield from self._menu("03", "01", 1, harmful=[])
            poke(memory, {address: name})
        yield from self._speech()
        memory[0xD732] = 1
        yield from self._load(delay)
        poke(memory, {0xD60C: "01", 0xC109: "04"})
        yield from self._await(None, harmful=["a", "start", "up", "down", "left", "right"])


@pytest.mark.parametrize("delay", [1, 2, 3])
@pytest.mark.parametrize("edition", [1, -1], ids=["red", "blue"])
def test_the_intro_script_avoids_the_traps_of_a_model_of_the_intro(edition, delay):
    intro = Intro(["91 84 83 50", "81 8B 94 84 50"][::edition], delay)
    read = SPEC.reader()
    for button in buttons(SPEC.states["s0_post_intro"], lambda: read(intro.memory)):
        intro.screens.send(button)
    assert (intro.memory[0xD60C], intro.memory[0xD355]) == (1, 1)
