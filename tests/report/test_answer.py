"""What the report says first, of studies whose true answers are known."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from rltrials.analysis.infer_design import infer_design
from rltrials.analysis.logs import import_scores
from rltrials.analysis.stats import summarise
from rltrials.api.environment import Metric
from rltrials.importers.source import LogFlags
from rltrials.plan.decision_rule import Analysis
from rltrials.plan.hypotheses import Hypothesis
from rltrials.report.text.answer import answer
from rltrials.report.text.arms import arm_descriptions
from rltrials.report.text.limitations import limitations

NOISE = np.linspace(-1, 1, 8)


@pytest.fixture
def analysed(tmp_path):
    """Each arm scores its mean plus NOISE at step 2, and half of that at step 1."""

    def analyse(means, claims=(), lower_is_better=False, **changes):
        with (path := tmp_path / "scores.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                [["arm", "seed", "step", "score"]]
                + [
                    [arm, seed, step, (mean + noise) * step / 2]
                    for arm, mean in means.items()
                    for seed, noise in enumerate(NOISE)
                    for step in (1, 2)
                ]
            )
        rows, episodes, _ = import_scores(LogFlags(files=str(path), key="score"))
        design = replace(
            infer_design(rows, Metric("Score", lower_is_better)),
            hypotheses=[Hypothesis(id=f"H{n}", **it) for n, it in enumerate(claims, start=1)],
            analysis=Analysis(resamples=100),
            **changes,
        )
        return design, summarise(rows, episodes, design)

    return analyse


def test_each_kind_of_claim_is_answered_with_its_size(analysed):
    claims = [
        {"arm": "a", "beats": "b", "by": 5},
        {"arm": "b", "equivalent_to": "c", "margin": 3},
        {"arm": "b", "non_inferior_to": "a", "margin": 3},
        {"arm": "c", "beats": "b"},
        {"arm": "a", "faster_than": "b", "reaches": 8, "step_share": 0.9},
    ]
    design, stats = analysed({"a": 20, "b": 10, "c": 10.1, "d": 0}, claims)
    summary, _, findings, cautions = answer(design, stats)
    assert summary == "Of the study's 5 hypotheses, 3 held, 1 did not hold and 1 stays open."
    assert [finding.result for finding in findings] == ["held", "held", "refuted", "open", "held"]
    assert [str(it.sentence) for it in findings] == [it.sentence for it in stats.comparisons]
    assert findings[2].title == "H3 did not hold." and findings[2].notes == [
        "The claim was that b is non-inferior to a within 3 on score."
    ]
    assert "no evidence that the arms are equal" in cautions[0] and "exploratory" in cautions[1]
    assert limitations(design, stats, None)[0].startswith(
        "No hypothesis involves the arm d. No hypothesis directly compares a with c."
    )


def test_an_interaction_says_which_effect_is_taken_from_which(analysed):
    cells = {f"{a}-{b}": {"norm": a, "rate": b} for a in ("raw", "scaled") for b in ("low", "high")}
    claims = [
        {"interaction": ["norm", "rate"]},
        {"factor": "norm", "level": "scaled", "beats": "raw"},
    ]
    summary, _, (both, one), _ = answer(
        *analysed(dict(zip(cells, [0, 0, 2, 10], strict=True)), claims, cells=cells)
    )
    assert not summary and "difference of means 8," in both.sentence.figures
    assert "from raw to scaled with rate=high, minus that with rate=low" in both.notes[0]
    assert "averaged over the arms" in one.notes[0] and "means 6," in one.sentence.figures


def test_a_ratio_with_half_an_interval_says_which_runs_never_got_there(analysed):
    claim = {"arm": "a", "faster_than": "b", "reaches": 8, "step_share": 0.9}
    (entry,) = analysed({"a": 20, "b": 5}, [claim])[1].comparisons
    assert "interval at most 0.333" in entry.sentence
    assert "The interval has no lower end, as 8 runs of b never got there." in entry.sentence


def test_several_arms_are_listed_with_commas(analysed):
    cells = {f"{a}{b}": {"norm": a, "rate": b} for a in "ab" for b in "xy"}
    claims, sources = [{"interaction": ["norm", "rate"]}], dict.fromkeys(cells, "self_reported")
    _, stats = analysed(dict.fromkeys(cells, 0), claims, cells=cells, sources=sources)
    assert "The scores of ax, ay, bx and by are self-reported." in stats.comparisons[0].sentence


def test_many_pairs_are_listed_by_their_winners(analysed):
    means = {"a": 30, "b": 30, "c": 30, "d": 20, "e": 10}
    summary, (first, second), *_ = answer(*analysed(means, lower_is_better=True))
    assert summary.endswith("Of these 10 comparisons, 7 showed a difference and 3 stay open.")
    assert first.startswith("e scored better than a, b, c and d on score (lower is better) more")
    assert second.startswith("d scored better than a, b and c ") and " e " not in second


def test_a_single_arm_is_described_and_nothing_is_claimed(analysed):
    design, stats = analysed({"only": 3})
    summary, _, findings, _ = answer(design, stats)
    assert "The interquartile mean of score was 3 (95% interval" in summary and not findings
    assert not any("verdict" in text for text in limitations(design, stats, None))


def test_arms_are_described_by_what_differs_between_them(lab):
    arms = {"a": {"mean": 1, "options": {"host": "one"}}, "b": {"options": {"host": "two"}}}
    suite = {name: {"environment": {"options": {"gain": n}}} for n, name in enumerate("xyz")}
    lab.write_dial(arms, suite=suite, baselines=["random"])
    lab.edit(arms={"b": {"budget": 4, "suite": {"y": {"learner": {"options": {"bonus": 2}}}}}})
    secret = "`learner.options.host`: (withheld)"
    assert arm_descriptions(lab.grid()) == {
        "a": ["`budget`: 2", "`learner.mean`: 1.0", secret, "`learner.options.bonus`: not set"],
        "b": [
            *("`budget`: 4", "`learner.mean`: 0.0", secret),
            "`learner.options.bonus`: not set (but 2 on y)",
        ],
        "random": ["It acts at random."],
    }


def test_the_defaults_of_another_learner_are_not_listed(lab):
    lab.write(
        learner={"kind": "ppo"},
        arms={"slow": {"learner": {"clip_range": 0.1}}, "fast": {"learner": {"kind": "reinforce"}}},
    )
    described = arm_descriptions(lab.grid())
    assert {"`learner.kind`: ppo", "`learner.clip_range`: 0.1"} < set(described["slow"])
    assert not any("n_epochs" in line for line in described["slow"])
    assert not any("clip_range" in line for line in described["fast"])
