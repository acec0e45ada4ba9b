import gzip
import json
import random
from contextlib import closing

import pytest

from rltrials.errors import UserError
from rltrials_studies.gameboy.commands import inspect
from rltrials_studies.gameboy.emulator import Emulator
from rltrials_studies.gameboy.inspection import changes, describe
from rltrials_studies.gameboy.savefiles import blank_rom
from rltrials_studies.gameboy.spec import load_spec, read_rom

SPEC = load_spec("lantern")


@pytest.fixture
def saved(make, tmp_path):
    def saved(start):
        env = make(start=start)
        env.reset(seed=0)
        (tmp_path / start).write_bytes(env.emulator.save())
        return tmp_path / start

    return saved


def test_the_bundled_game_has_a_party_of_none_and_then_one(saved, capsys):
    assert describe(SPEC, saved("post_intro"))["party"] == []
    inspect("lantern", saved("post_companion"), versus=[saved("post_intro")])
    found = json.loads(capsys.readouterr().out)
    assert found["party"] == [{"level": 5, "hp": 20, "max_hp": 20}]
    assert (found["map"], found["map_name"], found["money"]) == (0, "village", 3000)
    assert found["flags"] == ["got_lantern", "got_companion"]
    assert found["states"] == ["post_companion"]
    assert found["changed"]["0xD18C"] == [5, 0]
    assert "0xD348" not in found["changed"]


@pytest.mark.parametrize(
    "cartridge",
    [(False, 0x00, 0), (False, 0x01, 0), (False, 0x06, 0), (False, 0x10, 3), (True, 0x1E, 4)],
)
def test_a_state_of_any_kind_of_cartridge_is_read(cartridge, tmp_path):
    with closing(Emulator(blank_rom(*cartridge), 1, 0, False)) as emulator:
        emulator.wait(100)
        emulator.memory[0xD35E] = 5
        (tmp_path / "state").write_bytes(emulator.save())
    assert describe(SPEC, tmp_path / "state")["map_name"] == "woods"


@pytest.mark.slow
def test_files_that_are_not_states_are_refused(saved, tmp_path):
    state = saved("post_intro").read_bytes()
    for content in [
        b"",
        state[:5000],
        state[:-100],
        state[:1] + random.Random(0).randbytes(len(state) - 1),
        gzip.compress(state),
        read_rom("lantern", None),
        b"\x89PNG\r\n" + state,
    ]:
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(UserError, match="file is neither a PyBoy save state nor a dump"):
            describe(SPEC, tmp_path / "file")
    (tmp_path / "file").write_bytes(b"\xff" * 8192)
    with pytest.raises(UserError, match="damaged, or not from Lantern Quest"):
        describe(SPEC, tmp_path / "file")
    with pytest.raises(UserError, match=r"Cannot read .*nothing: No such file"):
        describe(SPEC, tmp_path / "nothing")


def test_a_dump_does_not_pass_for_memory_that_it_lacks(lantern, write_spec, tmp_path):
    lantern["variables"]["luck"] = {"address": 0xFFD3}
    (tmp_path / "dump").write_bytes(bytes(8192))
    with pytest.raises(UserError, match=r"luck \(0xFFD3\) lies outside it"):
        describe(load_spec(write_spec(lantern)), tmp_path / "dump")


def test_changes_are_those_between_every_file_and_the_next(tmp_path):
    for name, head in zip("abc", [b"\0\0\7", b"\1\1\7", b"\2\1\7"], strict=True):
        (tmp_path / name).write_bytes(head.ljust(8192, b"\0"))
    assert changes([tmp_path / name for name in "abc"]) == {"0xC000": [0, 1, 2]}
