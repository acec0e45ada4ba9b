"""Verdicts between models that nothing trained here, from logs with a score for each question."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rltrials
from rltrials.analysis.questions import QuestionSpread
from rltrials.analysis.samples import Sample
from rltrials.analysis.verdicts import score_evidence
from rltrials.errors import UserError
from rltrials.plan.decision_rule import Analysis
from rltrials.plan.hypotheses import Hypothesis

RULE = Analysis(over="seeds_and_questions")


def table(**right):
    rows = ((arm, f"q{i}", it) for arm, own in right.items() for i, it in enumerate(own))
    return pd.DataFrame(rows, columns=["arm", "id", "correct"])


def judged(frame, **claim):
    claims = [{"id": "H", "arm": "a", **claim}] if claim else []
    found = rltrials.analyze(frame, "correct", columns={"question": "id"}, hypotheses=claims)
    return found.comparisons.iloc[0]


def test_the_test_is_a_paired_t_test_with_four_imagined_questions():
    random = np.random.default_rng(0)
    b = (random.random(300) < 0.5).astype(float)
    a = np.where(random.random(300) < 0.08, 1, b)
    entry = judged(table(a=a, b=b).sample(frac=1, random_state=0))
    error = np.sqrt(stats.sem(a - b) ** 2 + 4 / 300**2)
    assert entry.p == pytest.approx(2 * stats.t.sf((a - b).mean() / error, 299 / 2))
    assert entry.verdict == "better" and stats.ttest_ind(a, b).pvalue > 0.05
    assert "paired over 300 questions" in entry.sentence


def test_models_that_happen_to_agree_are_not_equivalent_on_few_questions():
    few, many = (table(a=[0, 1] * half, b=[0, 1] * half) for half in (10, 200))
    assert judged(few, equivalent_to="b", margin=0.05).verdict == "inconclusive"
    assert judged(many, equivalent_to="b", margin=0.05).verdict == "equivalent"


@pytest.mark.parametrize("count", [10, 40])
def test_false_wins_are_at_most_five_percent_however_often_models_disagree(count):
    """Exactly, by a sum over all outcomes."""
    claim, passing = RULE.as_judged(Hypothesis(id="H", arm="a", beats="b")), []
    for won, lost in product(range(count + 1), repeat=2):
        if won + lost <= count:
            gaps = np.repeat([1, -1, 0], [won, lost, count - won - lost])
            spread = QuestionSpread(count, count, stats.sem(gaps) ** 2, count - 1, 1, 1 / count)
            arms = [(w, Sample(np.array([[n / count]]), True)) for w, n in ((1, won), (-1, lost))]
            if score_evidence(claim, arms, RULE, spread.alone()).p <= 0.05:
                passing.append((won, lost, count - won - lost))
    assert passing
    for rate in np.linspace(0.01, 0.5, 25):
        assert stats.multinomial.pmf(passing, count, [rate, rate, 1 - 2 * rate]).sum() <= 0.05


def test_a_question_that_several_tasks_ask_is_no_more_evidence():
    once = table(a=[1] * 12 + [0] * 8 + [1] * 20, b=[0] * 12 + [1] * 28)
    often = pd.concat([once.assign(task=f"t{i}") for i in range(8)])
    assert judged(often).p == pytest.approx(judged(once).p)
    assert judged(often.assign(id=often.task + often.id)).p < 0.05 < judged(once).p


@pytest.fixture
def harness(tmp_path):
    """Writes what lm-evaluation-harness does with --log_samples."""

    def write(model, right, version="a"):
        (folder := tmp_path / "out" / model).mkdir(parents=True, exist_ok=True)
        (folder / "results_2025-03-01T10-00-00.123456.json").write_text('{"results": {}}')
        rows = (
            {"doc_id": doc, "doc": {"question": "?", "task": doc}, "resps": [["4"]], "filter": name}
            | {"metrics": ["exact_match", "strict"], "doc_hash": f"{version}{doc:07}"}
            | {"exact_match": float(doc < right + more), "strict": doc < 30 - right // 2}
            for name, more in (("strict-match", 0), ("flexible-extract", 5))
            for doc in range(50)
        )
        file = folder / "samples_gsm8k_cot_2025-03-01T10-00-00.123456.jsonl"
        file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return folder.parent

    return write


def test_the_folder_of_lm_eval_is_read_as_it_is(harness, tmp_path):
    harness("org__Big", 40)
    out, strict = harness("org__small", 10), {"filter": "strict-match"}
    with pytest.raises(UserError, match="filter"):
        rltrials.analyze(out, "exact_match")
    claim = {"arm": "org__Big", "beats": "org__small"}
    claims = [claim | {"id": "H1"}, claim | {"id": "H2", "metric": "strict"}]
    found = rltrials.analyze(out, "exact_match", where=strict, hypotheses=claims)
    assert list(found.comparisons.verdict) == ["better", "worse"]
    assert list(found.comparisons.mean_difference) == pytest.approx([0.6, -0.3])
    found.save(tmp_path / "analysis")
    assert "not for the methods that made them" in (tmp_path / "analysis/report.html").read_text()
    harness("org__small", 10, version="b")
    with pytest.raises(UserError, match="lacks 50 of the 100 questions of gsm8k_cot"):
        rltrials.analyze(out, "exact_match", where=strict)


def test_uneven_answers_are_refused():
    frame = table(a=[1, 0, 1], b=[0, 0, 1])
    with pytest.raises(UserError, match="b lacks 1 of the 3 questions"):
        judged(frame[:-1])
    with pytest.raises(UserError, match="a has more scores on some questions"):
        judged(pd.concat([frame, frame[:1]]))
