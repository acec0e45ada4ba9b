"""Reading the files, calling the reward functions, and what is refused before any job."""

import json
import random
import re

import pytest

from rltrials.api.text import Answer, Prompt
from rltrials.errors import UserError
from rltrials.study.comparability import comparability_warnings, remarks, withheld
from rltrials.study.registration import register
from rltrials.workflow.preflight import check_components

GOOD = '{"prompt": "1+1", "answer": 2}\n'
CHAT = [{"role": "system", "content": "Add."}, {"role": "user", "content": "1+1"}]


def training_env(lab, **changes):
    lab.edit(environment=changes)
    return lab.grid().environment.make(None)


def refusal(lab):
    with pytest.raises(UserError) as raised:
        check_components(lab.study())
    return str(raised.value)


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("a.jsonl", GOOD + '\n{"prompt": "1+', "line 3: this is not JSON"),
        ("a.jsonl", GOOD + "[1]", r"line 2: \[1\] is no object"),
        ("a.jsonl", GOOD + '{"promt": "1+2"}', "line 2: there is no column 'prompt'.*'promt'"),
        ("a.jsonl", GOOD + '{"prompt": "1+2"}', "line 2: there is no column 'answer'.*pupil.py"),
        ("a.jsonl", GOOD + '{"prompt": " "}', "line 2: the prompt is ' '"),
        ("a.jsonl", GOOD + json.dumps({"prompt": CHAT}), "line 2: the file mixes"),
        ("a.jsonl", '{"prompt": [{"content": "a"}]}', "line 1: A message needs a `role`"),
        ("a.jsonl", '{"prompt": [{"role": "assistant", "content": "2"}]}', "line 1: .* ends with"),
        ("a.jsonl", '{"prompt": "a", "completions": 1}', "line 1: .*'completions' already"),
        ("a.jsonl", GOOD + '{"prompt": "caf\xe9"}', "line 2: this is not UTF-8"),
        ("a.jsonl", "\n", "has no rows"),
        ("a.csv", 'prompt,answer\n"1\n+1",2\n1+2,3,4', "line 4: 3 cells stand under 2"),
        ("a.csv", 'prompt,answer\n"1+1,2\n1+2,3', "line 2: unexpected end of data"),
        ("a.parquet", GOOD, "cannot be read as Parquet"),
        ("a.txt", GOOD, "must end in one of"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(sums, name, content, fault):
    (sums.folder / name).write_bytes(content.encode("latin-1"))
    sums.edit(environment={"train": name})
    assert re.search(f"{name},? {fault}", refusal(sums))


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("[1 / (a - 7) for a in answer]", "train.jsonl, line 8: .*mine.py, line 2: ZeroDivision"),
        ("[1.0]", r"mine.py, line 1\) returned \[1.0\] for 2 completion"),
        ("[1.0, 1.0]", r"mine.py, line 1\) returned \[1.0, 1.0\] for 1 completion"),
        ("1.0", "Return a list"),
        ("['1' for _ in completions]", "Give finite numbers"),
        ("[float('nan') for _ in completions]", "Give finite numbers"),
    ],
)
def test_a_faulty_reward_function_is_refused_with_its_line(sums, body, fault):
    source = f"def score(completions, answer, **kwargs):\n    return {body}\n"
    (sums.folder / "mine.py").write_text(source)
    sums.edit(environment={"rewards": {"mine:score": 1}})
    assert re.search(fault, refusal(sums))


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"test": "tset.jsonl"}, "there is no file tset.jsonl"),
        ({"test": ["test.jsonl", "test.csv"]}, "give their tasks the same name"),
        ({"rewards": "correct"}, "write `rewards:correct`"),
        ({"rewards": {"pupil:tiddy": 1}}, "Did you mean 'tidy'"),
        ({"rewards": {"other:tidy": 1}}, "would both be the metric tidy"),
        ({"rewards": {"pupil:length": 1}}, "a column that every study has"),
        ({"training_rewards": "tiddy"}, "Did you mean 'tidy'"),
        ({"training_rewards": "tidy", "rewards": {"pupil:tidy": 0}}, "have the weight 0"),
        ({"group_by": "frist"}, "test.jsonl, line 1: there is no column 'frist'"),
    ],
)
def test_wrong_settings_are_refused(sums, changes, fault):
    sums.edit(environment=changes)
    assert fault in refusal(sums)


def test_the_three_formats_give_the_same_rows(sums):
    import pyarrow
    import pyarrow.parquet

    rows = [{"question": 'Say "a,\nb"\u2028', "answer": "007"}]
    (sums.folder / "a.jsonl").write_text("\ufeff" + json.dumps(rows[0], ensure_ascii=False))
    (sums.folder / "a.csv").write_text('question,answer\r\n"Say ""a,\nb""\u2028",007\r\n')
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), sums.folder / "a.parquet")
    sums.edit(analysis={"over": "seeds"})
    for name in ("a.jsonl", "a.csv", "a.parquet"):
        sums.edit(environment={"train": name, "test": name, "prompt_column": "question"})
        (row,) = sums.grid().environment.table().rows
        assert row.columns == rows[0] | {"prompt": rows[0]["question"]}


def test_a_function_is_called_as_trl_calls_it(sums):
    (sums.folder / "mine.py").write_text(
        "async def seen(prompts, completions, completion_ids, topic, log_metric, **kwargs):\n"
        "    log_metric('calls', 1)\n"
        "    assert prompts[0][1]['content'] == '1+1' and topic[0] == 'sums'\n"
        "    assert completions == [[{'role': 'assistant', 'content': '2'}]]\n"
        "    return [len(ids) for ids in completion_ids]\n"
        "def unsure(completions, **kwargs):\n"
        "    return [None]\n"
    )
    (sums.folder / "train.jsonl").write_text(json.dumps({"prompt": CHAT, "topic": "sums"}))
    sums.plan["environment"]["rewards"] = {"mine:seen": 0.5, "mine:unsure": 1}
    sums.plan["metric"] = "seen"
    env = training_env(sums)
    assert env.reset(seed=0)[0] == Prompt(messages=CHAT)
    _, reward, over, _, info = env.step(Answer("2", tokens=(5, 6, 7)))
    assert (reward, over, info["metrics"]) == (1.5, True, {"seen": 3, "unsure": None})


def test_an_async_function_keeps_its_event_loop_as_a_judges_client_needs(sums):
    (sums.folder / "mine.py").write_text(
        "import asyncio\n"
        "loops = set()\n"
        "async def judged(completions, **kwargs):\n"
        "    loops.add(asyncio.get_running_loop())\n"
        "    return [len(loops)]\n"
    )
    env = training_env(sums, rewards={"mine:judged": 1}, training_rewards="judged")
    env.reset(seed=0)
    assert [env.step(Answer("2"))[1] for _ in range(2)] == [1, 1]


def test_training_asks_every_row_before_any_again_and_resumes_in_that_order(sums):
    env = training_env(sums)
    asked = [env.reset(seed=1)[0].user]
    other = env.branch()
    asked += [(env, other)[turn % 2].reset(seed=turn)[0].user for turn in range(19)]
    assert len(set(asked[:10])) == len(set(asked[10:])) == 10
    assert asked[:10] != asked[10:]
    resumed = training_env(sums)
    assert resumed.load_state_dict(env.state_dict()) == env.prompt
    assert [resumed.reset(seed=n) for n in range(5)] == [env.reset(seed=n) for n in range(5)]


@pytest.mark.parametrize(
    "control", [{"training_rewards": "random"}, {"rewards": {"pupil:noisy": 1}}]
)
def test_noise_differs_within_a_group_and_repeats_with_the_seed(sums, control):
    def group(seed):
        env = training_env(sums, **control)
        env.reset(seed=seed)
        return [env.branch().step(Answer("3"))[1] for _ in range(16)]

    state = random.getstate()
    assert len(set(group(1))) > 1
    assert group(1) == group(1) != group(2)
    assert random.getstate() == state


def test_a_format_only_control_ignores_correctness_but_is_scored_on_it(sums):
    env = training_env(sums, training_rewards="tidy")
    right = str(sum(map(int, env.reset(seed=0)[0].user.split("+"))))
    assert [env.step(Answer(text))[1] for text in (right, "99", "no")] == [0.5, 0.5, 0]
    test = sums.grid().environment.make(None, "test")
    test.reset(seed=0)
    assert test.step(Answer("1"))[1] == 1.5


def test_no_claim_on_new_questions_rests_on_prompts_that_were_trained_on(sums):
    sums.edit(tuning={"trials": 2, "budget": 4, "space": {"temperature": [0.1, 0.5]}})
    check_components(sums.study())  # Trials are scored on training rows.
    assert comparability_warnings(sums.grid()) == []
    with (sums.folder / "train.jsonl").open("a") as file:
        file.write('{"prompt": " 1+2 ", "answer": 3}\n')
    assert "1 of the 24 prompts of test.jsonl are also in train.jsonl (line 4" in refusal(sums)
    assert withheld(sums.grid(hypotheses=[])).keys() == {"taught against base"}
    check_components(study := sums.study(analysis={"over": "seeds"}))
    assert "prompts that were trained on" in remarks(study.grid)["H1"]


@pytest.mark.parametrize(("systems", "leaks"), [("cd", False), ("ad", True), ("cc", True)])
def test_a_system_message_that_varies_is_part_of_the_question(sums, systems, leaks):
    for name, texts in (("train", "ab"), ("test", systems)):
        chats = [[{"role": "system", "content": text}, CHAT[1]] for text in texts]
        rows = (json.dumps({"prompt": chat, "answer": 2}) for chat in chats)
        (sums.folder / f"{name}.jsonl").write_text("\n".join(rows))
    assert bool(sums.grid(analysis={"over": "seeds"}).environment.data_warnings()) == leaks


def test_no_reward_counts_the_tokens_of_plain_text(sums):
    (sums.folder / "sizes.py").write_text(
        "def size(**given): return [len(ids) for ids in given['completion_ids']]"
    )
    (
        env := training_env(sums, rewards={"sizes:size": 1, "pupil:correct": 0, "pupil:tidy": 0})
    ).reset(seed=0)
    assert [env.step(it)[1] for it in (Answer("12", tokens=(7, 8)), Answer(""))] == [2, 0]
    with pytest.raises(UserError, match="answered with text alone"):
        env.step(Answer("12"))


@pytest.mark.parametrize(
    ("file", "source", "retrains"),
    [
        ("test.jsonl", "test.test", False),
        ("train.jsonl", "train", True),
        ("pupil.py", "rewards.pupil", True),
    ],
)
def test_an_edited_file_is_a_change_to_the_registration(sums, file, source, retrains):
    register(sums.plan_file, before := sums.grid())
    before.remember()
    key = before.evaluation_key
    with (sums.folder / file).open("a") as opened:
        opened.write(GOOD)
    with pytest.raises(UserError, match=f"environment.sources.{source}"):
        sums.study()
    after = sums.grid()
    assert (after.runs.keys() != before.runs.keys()) == retrains
    assert (after.evaluation_key != key) != retrains
