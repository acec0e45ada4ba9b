import pytest
from hypothesis import given
from hypothesis import strategies as st

from rltrials.errors import UserError
from rltrials.storage.checkpoints import STATE, load_checkpoint, new_checkpoint
from rltrials.storage.curves import CurveWriter, read_curve
from rltrials.storage.files import atomic
from rltrials.storage.paths import RunPaths
from rltrials.storage.records import Record


def train(folder, updates):
    run = RunPaths(folder)
    curve = CurveWriter(run.curve, 0)
    for step in range(1, updates + 1):
        curve.append({"step": step})
        with new_checkpoint(run, step, curve.sync()) as scratch:
            (scratch / STATE).write_bytes(b"state\n%d" % step)
    curve.close()
    return run


def test_only_the_two_newest_are_kept(tmp_path):
    run = train(tmp_path, 11)
    assert {path.name for path in run.checkpoints.iterdir()} == {"10", "10.ckpt", "11", "11.ckpt"}
    assert load_checkpoint(run).trainer_state() == b"state\n11"


@given(data=st.data(), name=st.sampled_from(["2.ckpt", f"2/{STATE}"]))
def test_any_damage_falls_back_to_the_one_before(tmp_path_factory, data, name):
    run = train(tmp_path_factory.mktemp("run"), 2)
    content = (run.checkpoints / name).read_bytes()
    place = data.draw(st.integers(0, len(content) - 1))
    flipped = bytes([content[place] ^ 1]) + content[place + 1 :]
    (run.checkpoints / name).write_bytes(
        content[:place] + data.draw(st.sampled_from([b"", flipped]))
    )
    assert load_checkpoint(run).trainer_state() == b"state\n1"


def test_a_resumed_curve_forgets_what_followed_its_checkpoint(tmp_path):
    run = train(tmp_path, 2)
    with run.curve.open("a") as curve:
        curve.write('{"step": 3}\n{"ste')
    assert read_curve(run.curve)[-1] == {"step": 3}
    curve = CurveWriter(run.curve, load_checkpoint(run).curve_position)
    curve.append({"step": 3, "again": 1})
    curve.close()
    assert read_curve(run.curve) == [{"step": 1}, {"step": 2}, {"step": 3, "again": 1}]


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
        Record.read(tmp_path / "new.json")


def test_each_kind_of_record_has_its_own_format_number(tmp_path):
    class Newer(Record):
        format: int = 2
        steps: int

    Newer(steps=3).write(path := tmp_path / "newer.json")
    assert Newer.read(path).steps == 3
    with pytest.raises(UserError, match="has format 2, and this rltrials reads up to 1"):
        Record.read(path)
    path.write_text('{"format": 2, "steps": "many"}')
    with pytest.raises(UserError, match=r"damaged \(steps: "):
        Newer.read(path)
