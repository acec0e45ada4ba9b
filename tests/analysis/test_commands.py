import json
import subprocess
import sys
from pathlib import Path

import pytest

from rltrials.analysis.power import Scenario
from rltrials.cli.analyze import analyze
from rltrials.cli.power import power
from rltrials.errors import UserError
from rltrials.plan.decision_rule import Analysis
from rltrials.plan.hypotheses import Hypothesis

ROOT = Path(__file__).parents[2]
DIAMOND = ROOT.parent / "shared/data/atari100k-diamond/scores.csv"
BEATS = Hypothesis(id="H", arm="a", beats="b")


@pytest.mark.skipif(not DIAMOND.exists(), reason="DIAMOND's published scores are not at hand")
def test_the_published_atari_results(tmp_path):
    analyze([DIAMOND], "score", tmp_path, figures=False)
    arm = json.loads((tmp_path / "stats.json").read_text())["arms"]["DIAMOND"]
    assert (arm["n"], round(arm["iqm"], 3), round(arm["mean"], 3)) == (5, 0.641, 1.459)


@pytest.mark.slow
def test_analyze_writes_statistics_and_figures_without_torch(tmp_path):
    rows = [
        f"{a},{s},{e},{s + e + 9 * (a == 'new')}"
        for a in ("old", "new")
        for s in range(5)
        for e in range(2)
    ]
    (tmp_path / "s.csv").write_text("\n".join(["arm,seed,episode,score", *rows]))
    code = (
        "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules)); "
        "from rltrials.cli import main; main()"
    )
    arguments = ["analyze", "s.csv", "--metric", "score", "--out", "out", "--baseline", "old"]
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert "new scored better than old" in done.stdout, done.stderr
    assert done.stdout.endswith("False\n")
    stats = json.loads((tmp_path / "out/stats.json").read_text())
    assert (stats["registration"], stats["paired"][0]["mean_difference"]) == ("exploratory", 9)
    assert len(list((tmp_path / "out/figures").iterdir())) == 6 * 3
    assert "This study is exploratory" in (tmp_path / "out/report.html").read_text()
    assert "is exploratory" in (tmp_path / "out/paper/methods.tex").read_text()


@pytest.mark.parametrize(("apart", "verdict"), [(False, "too_few_seeds"), (True, "better")])
def test_tasks_add_evidence_only_if_they_had_their_own_runs(tmp_path, apart, verdict):
    rows = [
        f"{a},{s},{t},{t * (s + 5 * (a == 'a'))}" for a in "ab" for s in range(3) for t in (1, 100)
    ]
    (tmp_path / "s.csv").write_text("\n".join(["arm,seed,task,score", *rows]))
    analyze([tmp_path / "s.csv"], "score", tmp_path, independent_tasks=apart, figures=False)
    (result,) = json.loads((tmp_path / "stats.json").read_text())["comparisons"]
    assert (result["verdict"], result["probability_of_improvement"]) == (verdict, 1)


def test_power_against_a_constant_is_the_chance_that_all_six_seeds_clear_it():
    scenario = Scenario(BEATS, effect=2, sd=2, analysis=Analysis(), constant=True)
    assert scenario.power(5, 100).power == 0
    assert scenario.power(6, 500).power == pytest.approx(0.8413**6, abs=0.06)


@pytest.mark.parametrize(
    ("options", "answer"),
    [
        ({"effect": 50}, "4 seeds per arm reach"),
        ({"effect": 50, "hypotheses": 3}, "5 seeds per arm reach"),
        ({"effect": 50, "hypotheses": 3, "constant": True}, "7 seeds per arm reach"),
        ({"effect": 0, "margin": 50}, "3 seeds per arm reach"),
        ({"effect": 0, "margin": 50, "non_inferior": True}, "3 seeds per arm reach"),
        (
            {"effect": 50, "stages": 5},
            "10 seeds per arm reach 80% power, in stages of 5 that use 5.0",
        ),
        ({"effect": 50, "limit": True}, "5 seeds per arm reach"),
        ({"effect": 0.3, "improvement": 0.75}, "an effect of 0.954"),
    ],
)
def test_power_names_the_seeds(capsys, options, answer):
    power(sd=1, trials=20, **options)
    assert answer in capsys.readouterr().out


def test_power_takes_the_spread_from_a_pilots_trained_arms(tmp_path, capsys):
    pilot = tmp_path / "pilot.csv"
    pilot.write_text("arm,seed,score\na,1,0\na,2,2\nb,1,50\nb,2,52\nrandom,1,0\nrandom,2,99\n")
    power(effect=50, pilot=pilot, metric="score", trials=20)
    assert "standard deviation is 1.41" in capsys.readouterr().out
    with pytest.raises(UserError, match="either --sd or --pilot"):
        power(effect=1, sd=1, pilot=pilot)


def test_logs_are_scored_on_the_chosen_tasks_and_area(tmp_path, capsys):
    rows = [
        f"{arm},{seed},{task},{step},{gain * seed * step + lead},{int(task == 'far')}"
        for arm, lead in (("a", 100), ("b", 0))
        for seed in (0, 1, 2)
        for task, gain in (("near", 1), ("far", 10), ("odd", 100))
        for step in (1, 3)
    ]
    pilot = tmp_path / "s.csv"
    pilot.write_text("\n".join(["arm,seed,task,step,score,task_held_out", *rows]))
    for sd, options in {
        3: {"held_out": ["odd"]},
        30: {"tasks": "held_out"},
        20: {"tasks": "far", "score": "area"},
    }.items():
        power(effect=1e4, pilot=pilot, metric="score", trials=20, **options)
        assert f"standard deviation is {sd} " in capsys.readouterr().out
    analyze([pilot], "score", tmp_path / "out", figures=False, held_out=["odd"], score="area")
    stats = json.loads((tmp_path / "out/stats.json").read_text())
    assert (stats["pooled_tasks"], list(stats["held_out"])) == (["near"], ["far", "odd"])
    assert stats["comparisons"][0]["iqm"] == [102, 2]


def test_raw_scores_of_unlike_scales_get_a_warning_and_reference_scores_end_it(tmp_path):
    rows = [
        f"{arm},{seed},{task},{step},{scale * (seed + 10 * (arm == 'a'))}"
        for arm in "ab"
        for seed in range(5)
        for task, step, scale in (("Pong", 10, 1), ("alien", 50, 100))
    ]
    (tmp_path / "s.csv").write_text("\n".join(["arm,seed,task,step,score", *rows]))

    def stats(**options):
        analyze(
            [tmp_path / "s.csv"],
            "score",
            tmp_path,
            independent_tasks=True,
            figures=False,
            **options,
        )
        return json.loads((tmp_path / "stats.json").read_text())

    assert "very different scales" in stats()["warnings"][0]
    normalised = stats(reference_scores="atari")
    assert not any("scales" in warning for warning in normalised["warnings"])
    pong, alien = (12 + 20.7) / (14.6 + 20.7), (1200 - 227.8) / (7127.7 - 227.8)
    assert normalised["arms"]["a"]["mean"] == pytest.approx((pong + alien) / 2)
    assert normalised["arms"]["a"]["tasks"]["alien"]["mean"] == 1200


def test_two_seeds_and_tasks_of_opposite_signs_get_warnings(tmp_path):
    rows = ["arm,seed,task,score", "a,1,up,400", "a,2,up,500", "a,1,down,-500", "a,2,down,-90"]
    (tmp_path / "s.csv").write_text("\n".join(rows))
    analyze([tmp_path / "s.csv"], "score", tmp_path, independent_tasks=True, figures=False)
    scales, seeds, *_ = json.loads((tmp_path / "stats.json").read_text())["warnings"]
    assert "all positive on up, and all negative on down" in scales and "Two seeds (a)" in seeds
