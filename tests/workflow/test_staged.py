import pytest

from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.watch.status import study_status
from rltrials.workflow.preflight import check_components

ARMS = {"high": {"mean": 30}, "near": {"mean": 27}, "low": {}}
PLAN = {
    "seeds": [9, 8, 7, 6, 5, 4, 3, 2, 1],
    "stages": 3,
    "snapshots": 1,
    "hypotheses": [
        {"id": "H1", "arm": "high", "beats": "near"},
        {"id": "H2", "arm": "low", "beats": "near"},
    ],
}


def decisions(lab):
    return [(look.continuing, look.decisions) for look in lab.study().looks.taken()]


@pytest.fixture(scope="module")
def undisturbed(new_lab, play_out):
    lab = new_lab()
    lab.write_dial(ARMS, **PLAN)
    study = play_out(lab.study())
    summaries.scores(study)
    summaries.stats(study)
    return lab


def test_seeds_go_only_to_the_arms_of_open_hypotheses(undisturbed, methods):
    study, stats = undisturbed.study(), undisturbed.json("stats.json")
    assert {name: arm["n"] for name, arm in stats["arms"].items()} == {
        "high": 6,
        "near": 6,
        "low": 3,
    }
    assert set(stats["arms"]["low"]["scores"]) == {"9", "8", "7"}
    ends = [(c["verdict"], c["status"], c["look"], c["n"]) for c in stats["comparisons"]]
    assert ends == [("better", "decided", 2, [6, 6]), ("inconclusive", "futile", 1, [3, 3])]
    assert stats["comparisons"][0]["p_adjusted"] == pytest.approx(2 * 4 * 2 / 924)
    assert len(list(undisturbed.results.glob("runs/*/*"))) == len(study_status(study.grid)) == 15
    assert study.looks.progress() == "Every hypothesis was closed by look 2 of 3."
    assert "3 at a time to the arms of every open hypothesis, with 2 looks of the 3" in methods(
        study
    )


@pytest.mark.parametrize("moved", ["hypotheses", "arms"])
def test_moving_a_plans_lines_between_looks_changes_no_decision(lab, play_out, moved):
    lab.write_dial(ARMS, **PLAN | ({"hypotheses": []} if moved == "arms" else {}))
    study = play_out(lab.study())
    before = study.looks.taken()
    for file in study.looks.file(2).parent.glob("*look-[23]*"):
        file.unlink()
    lines = lab.plan[moved]
    lab.plan[moved] = lines[::-1] if moved == "hypotheses" else dict(reversed(lines.items()))
    lab.edit()
    after = play_out(lab.study()).looks.taken()
    assert [look.comparisons for look in after] == [look.comparisons for look in before]


def test_a_seed_of_a_later_stage_cannot_be_run_first(lab):
    lab.write_dial(ARMS, **PLAN, only_seeds=[2])
    with pytest.raises(UserError, match="has not been opened"):
        check_components(lab.study())


def test_a_look_is_never_taken_again(lab, play_out):
    lab.write_dial(ARMS, **PLAN)
    study = play_out(lab.study())
    taken = study.looks.file(1).read_text()
    for evaluation in lab.results.glob("runs/low/*/evaluation-*.json"):
        evaluation.unlink()
    summaries.look(study, "1")
    assert study.looks.file(1).read_text() == taken


@pytest.mark.slow
def test_the_report_and_the_paper_of_a_study_with_stages_and_factors(lab, play_out, write_up):
    factors = {
        "size": {"small": {}, "large": {"learner": {"mean": 9}}},
        "help": {"off": {}, "on": {"learner": {"options": {"bonus": 1}}}},
    }
    hypotheses = [
        {"id": "H1", "factor": "size", "level": "large", "beats": "small"},
        {"id": "H2", "interaction": ["size", "help"]},
    ]
    lab.write_dial({}, **PLAN | {"factors": factors, "hypotheses": hypotheses})
    study = play_out(lab.study())
    summaries.scores(study)
    summaries.stats(study)
    write_up(study)
    page = study.summaries.report.read_text()
    assert "Look 1 (3 seeds)" in page and 'id="interaction"' in page
    assert "size=large scored better than size=small" in page
    assert "crossed the factors" in (study.summaries.paper / "methods.tex").read_text()


@pytest.mark.slow
def test_a_study_killed_between_two_looks_ends_as_an_undisturbed_one(lab, undisturbed):
    lab.write_dial(ARMS, **PLAN)
    (hold := lab.folder / "hold-5").touch()
    lab.start("results/tiny/stats.json", "--cores", "2")
    lab.wait_for(lambda: list(lab.results.glob("runs/*/5-*/attempts/train-1.json")))
    lab.kill()
    assert "This is stage 2 of at most 3, for H1." in lab.cli("status", "plan.yaml")
    hold.unlink()
    lab.run("results/tiny/stats.json", "--cores", "2")
    assert decisions(lab) == decisions(undisturbed)
    assert lab.json("stats.json") == undisturbed.json("stats.json")
    assert "Nothing to be done" in lab.run("results/tiny/stats.json", "--dry-run")
