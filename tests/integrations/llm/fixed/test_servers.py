"""Arms behind a server: their verdicts, and what a server's faults may not cost."""

import json

import pytest

from rltrials.errors import UserError
from rltrials.workflow.preflight import advice, check_components


def test_two_served_models_get_a_verdict_that_is_paired_over_questions(
    quiz, adder, finish, write_up
):
    quiz.edit(learner={"key_variable": "ADDER_PASS_ON", "options": {"top_k": 0}})
    check_components(quiz.study())
    assert "2 fixed model(s)" in next(advice(quiz.study()))
    write_up(study := finish(quiz))
    stats = study.stats()
    (entry,) = stats.comparisons
    assert (entry.verdict, entry.mean_difference, entry.questions) == ("better", 0.375, 40)
    assert "these models, and not for the methods" in entry.sentence
    assert stats.arms["a"].mean_ci[0] < stats.arms["a"].mean == 0.75 < stats.arms["a"].mean_ci[1]
    assert adder.keys == {f"Bearer {adder.secrets[0]}"}
    request = adder.requests[0]
    assert request["messages"][0] == {"role": "system", "content": "Give the number."}
    assert (request["temperature"], request["top_k"]) == (0, 0)
    assert "training seed" not in study.summaries.report.read_text()


@pytest.mark.parametrize("unread", ['text == "15" or "." in text', 'whole.endswith("5")'])
def test_no_model_wins_by_answers_that_get_no_score(quiz, adder, finish, unread):
    marks = quiz.folder / "marks.py"
    marks.write_text(marks.read_text().replace("[float(", f"[None if {unread} else float("))
    quiz.edit(hypotheses=[{"id": "H", "arm": "b", "beats": "a"}], evaluation={"samples": 4})
    stats = finish(quiz).stats()
    (entry,) = stats.comparisons
    if "text" in unread:  # All that is left of b's answers is right.
        assert entry.verdict == "inconclusive" and "On 25 of the 40 questions" in entry.sentence
    else:
        assert (entry.verdict, entry.questions) == ("worse", 36)
    assert stats.arms["b"].metrics["correct_sampled"].mean < 0.65


def test_three_groups_that_one_model_wins_show_nothing(quiz, adder, finish):
    """Equal models do that in one study of four, however many questions a group has."""
    rows = ({"question": f"{n}+{n % 3}", "answer": f"#### {n + n % 3}"} for n in range(16, 28))
    lines = (json.dumps(row | {"topic": index % 3}) for index, row in enumerate([*rows] * 4))
    (quiz.folder / "test.jsonl").write_text("\n".join(lines))
    quiz.edit(environment={"group_by": "topic"})
    (entry,) = finish(quiz).stats().comparisons
    assert entry.mean_difference == 1 and entry.p > 0.25


@pytest.mark.parametrize(
    "fault",
    ["dies", "hangs", "errs", "has no message", "gives no reason", "runs short", "is replaced"],
)
def test_a_failing_server_loses_no_answer_and_leaves_no_secret(quiz, adder, finish, fault):
    quiz.edit(learner={"key_variable": "ADDER_PASS_ON", "timeout": 0.4, "retries": 0})
    adder.fault, adder.after = fault, 13
    with pytest.raises(UserError, match=r"server at \$ADDER_URL") as error:
        finish(quiz)
    adder.fault = None
    quiz.edit(learner={"timeout": 60, "evaluation_batch": 3})
    assert finish(quiz).stats().comparisons[0].mean_difference == 0.375
    # On a busy machine, an answer that was given may still come after its time is up.
    assert len(adder.answered) == 80 or fault == "hangs"
    stored = [it.read_bytes() for it in quiz.results.rglob("*") if it.is_file()]
    for secret in (*adder.secrets, f":{adder.server_port}/"):
        assert not any(secret.encode() in text for text in (*stored, str(error.value).encode()))


def test_a_request_is_repeated_and_no_key_is_sent_unasked(quiz, adder, finish, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-another-server")
    adder.fault = "hiccups"
    finish(quiz)
    assert (len(adder.requests), adder.keys) == (81, {"Bearer none"})


def test_samples_give_pass_at_k_from_one_evaluation(quiz, adder, finish):
    claim = {"id": "H", "arm": "b", "beats": "a", "metric": "correct_pass_at_4"}
    quiz.edit(evaluation={"samples": 4, "pass_at": 4}, hypotheses=[claim])
    stats = finish(quiz).stats()
    assert len(adder.answered) == 2 * 40 * 5
    assert stats.comparisons[0].verdict == "worse"
    assert stats.arms["a"].metrics["correct_sampled"].mean == pytest.approx(0.375, abs=0.1)


@pytest.mark.parametrize(
    ("overrides", "overlay", "message"),
    [
        ({"temperature": 1}, {}, "samples at temperature 0"),
        ({"temperature": 0.7}, {}, "samples at temperature 0"),
        ({"temperature": 0}, {}, "gave one answer 6 times"),
        ({"top_p": 1}, {"top_p": 0.5}, "samples beyond `top_p`"),
        ({"max_tokens": 99}, {}, "ignores the limit"),
        ({"model": "other"}, {}, "answers with the model other"),
    ],
)
def test_a_server_that_ignores_a_setting_is_refused(
    quiz, adder, finish, overrides, overlay, message
):
    greedy = overrides == {"temperature": 1}
    quiz.edit(learner=overlay, evaluation={"actions": "greedy" if greedy else "sampled"})
    adder.overrides = overrides | ({"max_tokens": 1} if overrides.get("temperature") else {})
    with pytest.raises(UserError, match=message):
        finish(quiz)
    assert not adder.answered


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ({"budget": 8}, "budget: no arm trains"),
        ({"seeds": [1, 2]}, "seeds: no arm trains"),
        ({"analysis": {"over": "seeds"}}, "can only be over questions"),
        ({"arms": {"a": {"start_from": "b"}}}, "this arm trains nothing"),
        ({"arms": {"c": {"learner": {"kind": "grpo", "model": "m"}}}}, "seeds: this key is req"),
        ({"arms": {"b": {"learner": {"model": "upto-30", "retries": 1}}}}, "the very same"),
        ({"learner": {"url_variable": "http://127.0.0.1:1/v1"}}, "and not its value"),
        ({"learner": {"url_variable": "UNSET_URL"}}, "UNSET_URL holds no address"),
        ({"learner": {"key_variable": "UNSET_KEY"}}, "UNSET_KEY holds no key"),
        ({"learner": {"options": {"temperature": 1}}}, "follows from the learner's other"),
        ({"learner": {"temperature": 0.5}}, "temperature has no effect"),
        ({"evaluation": {"serve": "vllm serve {model}"}}, "needs {model} and {port}"),
        ({"evaluation": {"serve": "vllm {model} {port}"}}, "no arm has a language model to serve"),
    ],
)
def test_what_could_have_no_effect_is_refused(quiz, adder, overlay, message):
    quiz.edit(**overlay)
    with pytest.raises(UserError, match=message):
        check_components(quiz.study())
