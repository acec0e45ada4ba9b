import pytest
from hypothesis import given
from hypothesis import strategies as st

from rltrials.errors import UserError
from rltrials.storage.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from rltrials.storage.curves import CurveWriter, read_curve
from rltrials.storage.files import atomic, read_json


def train(run, updates):
    curve = CurveWriter(run, 0)
    for step in range(1, updates + 1):
        curve.append({"step": step})
        save_checkpoint(run, Checkpoint(step, curve.sync(), b"state\n%d" % step))
    curve.close()


def test_only_the_two_newest_are_kept(tmp_path):
    train(tmp_path, 11)
    assert {path.name for path in (tmp_path / "checkpoints").iterdir()} == {"10.ckpt", "11.ckpt"}
    assert load_checkpoint(tmp_path).state == b"state\n11"


@given(data=st.data())
def test_any_damage_falls_back_to_the_one_before(tmp_path_factory, data):
    run = tmp_path_factory.mktemp("run")
    train(run, 2)
    newest = run / "checkpoints/2.ckpt"
    content = newest.read_bytes()
    place = data.draw(st.integers(0, len(content) - 1))
    flipped = bytes([content[place] ^ 1]) + content[place + 1 :]
    newest.write_bytes(content[:place] + data.draw(st.sampled_from([b"", flipped])))
    assert load_checkpoint(run).state == b"state\n1"


def test_a_resumed_curve_forgets_what_followed_its_checkpoint(tmp_path):
    train(tmp_path, 2)
    with (tmp_path / "curve.jsonl").open("a") as curve:
        curve.write('{"step": 3}\n{"ste')
    assert read_curve(tmp_path)[-1] == {"step": 3}
    curve = CurveWriter(tmp_path, load_checkpoint(tmp_path).curve_position)
    curve.append({"step": 3, "again": 1})
    curve.close()
    assert read_curve(tmp_path) == [{"step": 1}, {"step": 2}, {"step": 3, "again": 1}]


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), atomic(path) as scratch:
        scratch.write_text("ne")
        raise OSError("full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file", "old")]


def test_a_file_from_a_later_release_asks_for_an_upgrade(tmp_path):
    (tmp_path / "new.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="Upgrade rltrials"):
        read_json(tmp_path / "new.json")
