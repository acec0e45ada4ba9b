"""Curves as they are read from growing files, and as they are lined up for drawing."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from rltrials.api.figures.palette import arm_styles
from rltrials.errors import UserError
from rltrials.watch.dashboard import curve_reader, curves
from rltrials.watch.dashboard.curve_reader import cached_curve
from rltrials.watch.dashboard.figure_files import figure_file
from rltrials.watch.dashboard.recorded import Column

RANGE, ERROR = curves.BANDS
HEADER = '{"format": 1}\n'


def rows(steps, value):
    return "".join(json.dumps({"step": step, "return": value}) + "\n" for step in steps)


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def frame(steps, values):
    return pd.DataFrame({"return": values}, index=steps, dtype=float)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "curve.jsonl"


def test_a_curve_is_read_as_far_as_its_lines_are_whole(path):
    assert cached_curve(path).frame.empty
    whole = HEADER + rows([1, 2], 5)
    for size, character in enumerate(whole, start=1):
        append(path, character)
        curve = cached_curve(path)
        assert (len(curve.frame), curve.damaged) == (max(whole[:size].count("\n") - 1, 0), 0)
    assert curve.frame["return"].to_dict() == {1: 5, 2: 5}


def test_only_new_lines_are_parsed(path, monkeypatch):
    path.write_text(HEADER + rows(range(1000), 1))
    first = cached_curve(path)
    parsed = []
    monkeypatch.setattr(
        curve_reader, "from_json", lambda line: parsed.append(line) or json.loads(line)
    )
    assert cached_curve(path) is first
    append(path, '{"step": 1000, "late": 2}\n')
    assert cached_curve(path).frame.count().to_dict() == {"return": 1000, "late": 1}
    assert len(parsed) == 1


@pytest.mark.parametrize("last", [2, 3, 6])
def test_a_resumed_run_replaces_what_it_cut_off(path, last):
    path.write_text(HEADER + rows([1, 2, 3], 1))
    cached_curve(path)
    path.write_text(HEADER + rows([1], 1) + rows(range(2, last + 1), 77))
    assert cached_curve(path).frame["return"].tolist() == [1] + [77] * (last - 1)


def test_damaged_lines_are_counted_and_the_rest_kept(path):
    bad = b'{"ste\n\0\0\xff\n[1]\n{"return": 3}\n{"step": "x"}\n'
    odd = b'{"step": 2, "return": NaN}\n{"step": 3, "return": [1], "word": "a", "loss": 1e999}\n'
    path.write_bytes((HEADER + rows([1], 1)).encode() + bad + odd + rows([4], 4).encode())
    curve = cached_curve(path)
    assert curve.damaged == 5
    assert list(curve.frame) == ["return"]
    assert curve.frame["return"].dropna().to_dict() == {1: 1, 4: 4}


def test_a_later_format_is_refused(path):
    path.write_text('{"format": 2}\n' + rows([1], 1))
    with pytest.raises(UserError, match="Upgrade"):
        cached_curve(path)


def test_ragged_runs_meet_at_equal_steps_and_are_not_stretched():
    frames = {"a": {1: frame([10, 20, 30, 40], [1, 2, 3, 4]), 2: frame([10, 30], [3, 7])}, "b": {}}
    lines = curves.lines(frames, "return", 0, RANGE, 100)
    assert lines.arms[["step", "mean", "low", "high", "seeds"]].values.tolist() == [
        [10, 2, 1, 3, 2],
        [20, 3.5, 2, 5, 2],
        [30, 5, 3, 7, 2],
        [40, 4, 4, 4, 1],
    ]
    assert lines.seeds.groupby("seed")["step"].max().to_dict() == {1: 40, 2: 30}
    errors = curves.lines(frames, "return", 0, ERROR, 100).arms
    assert (errors["high"] - errors["mean"]).tolist() == pytest.approx([1, 1.5, 2, 0])
    assert curves.lines(frames, "absent", 0, RANGE, 100) is None


def test_smoothing_is_over_steps_and_not_rows():
    run = frame([10, 20, 30, 90, 100], [0, 2, 4, 6, 10])
    assert curves.lines({"a": {1: run}}, "return", 0.2, RANGE, 100).seeds["value"].tolist() == [
        *(0, 1, 3),
        *(6, 8),
    ]


def test_thinning_averages_and_keeps_each_end():
    steps = np.arange(1, 10_001)
    long, short = frame(steps, steps % 2), frame(steps[:777], steps[:777] % 2)
    seeds = curves.lines({"a": {1: long, 2: short}}, "return", 0, RANGE, 100).seeds
    assert (seeds["seed"] == 1).sum() == 101
    assert seeds.groupby("seed")["step"].max().to_dict() == {1: 10_000, 2: 777}
    assert seeds["value"].tolist() == pytest.approx([0.5] * len(seeds))


def test_a_constant_gets_an_axis_that_hides_rounding_errors():
    def limits(values):
        return curves.lines({"a": {1: frame([1, 2], values)}}, "return", 0, RANGE, 9).flat_limits

    assert limits([0.1 + 0.2, 0.3]) == pytest.approx((0.27, 0.33))
    assert limits([0, 0]) == (-1, 1)
    assert limits([1e-9, 2e-9]) is None


def test_the_final_window_is_the_same_steps_for_every_arm():
    def rising(last):
        return frame(range(1, last + 1), range(1, last + 1))

    frames = {
        "ahead": {1: rising(100)},
        "behind": {1: rising(50), 2: rising(49), 3: pd.DataFrame()},
        "waiting": {1: pd.DataFrame()},
    }
    assert curves.final_window(frames, "return", 0.1) == curves.FinalWindow(
        45, 50, {"ahead": {1: 48}, "behind": {1: 48}}
    )


def test_a_downloaded_figure_has_each_arm_s_colour_and_takes_names_as_text():
    style = arm_styles(["hidden", "_b"])
    lines = curves.lines({"_b": {1: frame([1, 2], [1, 3])}}, "return", 0, RANGE, 9)
    panels = {Column("a", r"$\unknown{$ & 5%", "A note."): lines, Column("b", "second"): lines}
    image = Image.open(io.BytesIO(figure_file(panels, style, True, "Training data", "png")))
    colours = {"#{:02X}{:02X}{:02X}".format(*rgba) for _, rgba in image.getcolors(1 << 24)}
    assert style["_b"].colour in colours
    assert style["hidden"].colour not in colours
