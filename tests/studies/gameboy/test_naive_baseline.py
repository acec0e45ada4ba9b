"""The baseline of benchmarks/ppo.py reaches into the emulator, so a change there can undo it."""

import runpy
from pathlib import Path

import pytest

from rltrials.api.component import Site
from rltrials_studies.gameboy import emulator

BENCHMARK = Path(__file__).parents[3] / "benchmarks/ppo_measure.py"


def test_the_naive_emulator_has_sound_and_is_refused_without(tmp_path, monkeypatch):
    monkeypatch.setattr(emulator, "PyBoy", emulator.PyBoy)  # The benchmark replaces it for good.
    benchmark = runpy.run_path(str(BENCHMARK))
    naive, ours = (benchmark["Game"](naive=naive) for naive in (True, False))
    silent, sounding = Site(tmp_path / "silent"), Site(tmp_path / "sounding")
    for game, site in ((ours, silent), (naive, sounding)):
        site.inputs.mkdir()
        benchmark["prepare"](game, site)

    with pytest.raises(RuntimeError, match="no sound"):
        benchmark["require_sound"](naive, silent)
