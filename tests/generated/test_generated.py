"""A sample of the generated plans. `benchmarks/plans.py` runs many more."""

import pytest

from rltrials.analysis import verdicts

from .cases import FEATURES, generate
from .checks import check
from .running import CommandLine, InProcess, Refused

SOUND = [104, 122, 201, 202, 316, 442, 699, 1465, 1496, 2079, 2143, 2316, 2419, 2819]
MISTAKEN = [11, 12, 19, 21, 111]
WITH_SNAKEMAKE = 535


@pytest.fixture
def user(play_out, write_up):
    return InProcess(play_out, write_up)


@pytest.mark.parametrize("seed", SOUND)
def test_a_sound_plan_gets_the_right_results_and_verifies(seed, tmp_path, user):
    assert check(generate(seed), tmp_path / "lab", user)


@pytest.mark.parametrize("seed", MISTAKEN)
def test_a_mistake_is_refused_before_any_job(seed, tmp_path, user):
    with pytest.raises(Refused):
        check(generate(seed), tmp_path / "lab", user)


@pytest.mark.slow
def test_the_commands_themselves_pass_the_same_checks(tmp_path):
    assert check(generate(WITH_SNAKEMAKE), tmp_path / "lab", CommandLine())


def test_the_sample_has_every_feature():
    shown = {"drawn_figures"}  # Snakemake draws them all.
    for case in map(generate, [*SOUND, *MISTAKEN, WITH_SNAKEMAKE]):
        shown |= case.mistakes or set(case.features)
    for name, (_, chance, *_) in FEATURES.items():
        seeds = (seed for seed in range(5000) if generate(seed).has(name))
        assert chance == 1 or name in shown, f"Add a seed with {name}, such as {next(seeds)}."


def test_a_wrong_statistic_is_noticed(tmp_path, user, monkeypatch):
    monkeypatch.setattr(verdicts, "holm", list)
    with pytest.raises(AssertionError, match=r"p-values|not inconclusive"):
        check(generate(316), tmp_path / "lab", user)
