import json
import os
import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest

import rltrials
from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.jobs.estimate_cost import estimate_cost
from rltrials.jobs.evaluate import evaluate
from rltrials.report.redaction import redact
from rltrials.storage.attempts import read_attempts
from rltrials.storage.curves import read_curve
from rltrials.study.registration import register
from rltrials.watch.status import study_status
from rltrials.workflow.preflight import advice, check_components

RUN = "python {plan}/code/walk.py --seed {seed} --steps {budget}"
SCORES = {"files": "log*.csv", "key": "score", "final": "last"}
CARTPOLE = {"kind": "gymnasium", "id": "CartPole-v1"}


@pytest.fixture
def script(new_lab):
    lab = new_lab("a {seed} $lab")
    lab.results = lab.folder.with_name("results") / "tiny"
    (lab.folder / "code").mkdir()
    shutil.copy(Path(__file__).with_name("walk.py"), lab.folder / "code")
    (lab.folder / "code/neighbour.py").write_text("OFFSET = 0\n")
    learner = {"kind": "command", "run": RUN, "scores": SCORES}
    lab.plan = {"study": "tiny", "learner": learner, "arms": {"slow": {}}, "seeds": [1]}
    lab.edit(budget=100, snapshots=2, results=str(lab.results.parent))
    lab.grid = lambda grid=lab.grid, **config: grid(results=lab.results.parent, **config)
    yield lab
    lab.kill()


def analysed(lab, play_out):
    check_components(lab.study())
    study = play_out(lab.study())
    summaries.scores(study)
    summaries.stats(study)
    return study


def scores(lab):
    return [(int(row["step"]), float(row["return"])) for row in lab.table("scores.csv")]


def output(lab, name):
    return lab.run_paths().work / "output" / name


def is_gone(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_log_gives_the_curve_and_the_scores_and_no_shell_reads_the_line(script, play_out):
    words = ["a b", "$HOME", "x;y", '{"json": 1}', "{{seed}}", "{task}", 1e-3, True]
    script.edit(suite=["rock; rm *"], arms={"slow": {"learner": {"arguments": words}}})
    script.edit(learner={"options": {"gain": 2, "off": False, "on": True, "sizes": [3, 4]}})
    study = analysed(script, play_out)
    (run,) = study.grid.runs.values()
    passed = json.loads((run.paths.work / "output/argv.json").read_text())
    assert passed == [
        *words[:4],
        "{seed}",
        "rock; rm *",
        "0.001",
        "true",
        "--on",
        "--sizes",
        "3",
        "4",
    ]
    assert scores(script) == [(50, 101), (100, 201)]
    assert [row["score"] for row in read_curve(run.paths.curve)[:-1]] == [*range(21, 202, 20)]
    assert {row["self_reported"] for row in script.table("scores.csv")} == {"1"}
    assert study.stats().arms["slow"].marks == ["self-reported"]


def test_another_key_or_rule_scores_again_and_runs_nothing(script, play_out):
    script.edit(learner={"scores": {"key": "scroe"}})
    with pytest.raises(UserError, match=r"no metric 'scroe'\. It holds loss, score.*scores\.key"):
        analysed(script, play_out)
    ran = output(script, "script.pid").read_text()
    script.edit(learner={"scores": {"key": "score"}})
    analysed(script, play_out)
    script.edit(learner={"scores": {"final": "30%"}})
    analysed(script, play_out)
    assert scores(script) == [(50, 46), (100, 91)]
    assert output(script, "script.pid").read_text() == ran


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (
            {"arguments": ["--steps", 40]},
            "ends at step 40 of the budget of 100",
        ),
        ({"arguments": ["--status", 3]}, "exited with status 3"),
        ({"scores": {"files": "runs/*"}}, "finds no log.*wrote action, argv.json, log0.csv"),
    ],
)
def test_a_script_that_falls_short_fails_with_the_cause(script, play_out, learner, message):
    script.edit(learner=learner)
    with pytest.raises(UserError, match=message):
        analysed(script, play_out)


def test_a_key_that_is_chosen_after_training_must_reach_the_budget_too(script, play_out):
    analysed(script, play_out)
    output(script, "log0.csv").write_text("step,score,loss\n10,1,5\n100,2,\n")
    script.edit(learner={"scores": {"key": "loss"}})
    with pytest.raises(UserError, match="log of loss ends at step 10 of the budget") as refusal:
        analysed(script, play_out)
    shutil.rmtree(re.search(r"delete (.*)\.", str(refusal.value))[1])
    assert analysed(script, play_out).stats().arms["slow"].iqm == 0


def copy_log(script, points, **plan):
    """A script that writes this log, whatever its budget of 100."""
    rows = "".join(f"{step},{value}\n" for step, value in points)
    (script.folder / "log.csv").write_text(f"step,score\n{rows}")
    script.edit(learner={"run": "cp {plan}/log.csv ."}, **plan)


def with_policy(script):
    (script.folder / "loading.py").write_text("def load(folder):\n    return lambda _: 0\n")
    script.edit(environment=CARTPOLE, learner={"policy": "loading:load"}, baselines=[])


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(step, step) for step in range(10, 1001, 10)], [(50, 50), (100, 100)]),
        ([(50, 1), (100, 2), (150, "nan")], [(50, 1), (100, 2)]),
        ([(32, 1), (64, 2), (96, 3), (128, 4)], [(100, 4)]),
        ([(1, 1), (2, 2), (100, 3)], [(100, 3)]),
        ([(25, "nan"), (50, "nan"), (75, 1), (100, 2)], [(100, 2)]),
    ],
    ids=["too long", "NaN after the budget", "rounded up", "stale", "early NaN"],
)
def test_a_score_is_that_of_its_step(script, play_out, points, expected):
    copy_log(script, points)
    assert not analysed(script, play_out).stats().arms["slow"].failed
    assert scores(script) == expected


@pytest.mark.parametrize(
    ("steps", "policy", "message"),
    [
        ([1, 2, 50], False, "ends at step 50 of the budget"),
        ([0], False, "ends at step 0 of the budget"),
        ([10, 1000], False, "logged no score near the budget"),
        (range(10, 1001, 10), True, "its saved policy is of a later step"),
    ],
)
def test_a_log_that_does_not_show_the_budget_is_refused(script, play_out, steps, policy, message):
    copy_log(script, [(step, 1) for step in steps])
    if policy:
        with_policy(script)
    with pytest.raises(UserError, match=message):
        analysed(script, play_out)


def test_a_log_without_steps_counts_if_the_script_is_told_its_budget(script, play_out):
    script.edit(learner={"run": ["sh", "-c", """echo '{"score": 7}' > log.json"""]})
    script.edit(learner={"scores": {"files": "log.json"}})
    with pytest.raises(UserError, match="Nothing shows how long the script trains"):
        analysed(script, play_out)
    script.edit(learner={"arguments": ["{budget}"]})
    analysed(script, play_out)
    assert scores(script) == [(100, 7)]


@pytest.mark.parametrize("policy", [False, True])
def test_a_stored_score_of_a_later_step_does_not_stand(script, play_out, monkeypatch, policy):
    copy_log(script, [(step, step) for step in range(10, 1001, 10)])
    if policy:
        with_policy(script)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("rltrials.integrations.command.scores.ended_at", lambda log, _: log)
        earlier_release.setattr("rltrials.__version__", "0.2.0")
        study = play_out(script.study())
    if policy:
        with pytest.raises(UserError, match="its saved policy is of a later step"):
            study.migrate()
        return
    study.migrate()
    study = analysed(script, play_out)
    assert scores(script) == [(50, 50), (100, 100)]
    study.migrate()
    assert all(study.grid.evaluation_file(run).exists() for run in study.grid.runs.values())
    assert [attempt.job for attempt in read_attempts(study.paths)].count("train") == 1


def test_looks_at_scores_of_a_later_step_are_taken_again(script, play_out, monkeypatch):
    script.edit(arms={"long": {"learner": {"options": {"steps": 900}}}})
    claim = {"id": "H1", "arm": "long", "non_inferior_to": "slow", "margin": 50}
    script.edit(seeds=[1, 2, 3, 4], stages=3, hypotheses=[claim])
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("rltrials.integrations.command.scores.ended_at", lambda log, _: log)
        earlier_release.setattr("rltrials.__version__", "0.2.0")
        study = play_out(script.study())
    with pytest.raises(UserError, match="the looks rest on them") as refusal:
        study.migrate()
    shutil.rmtree(re.search(r"Delete (.*), and", str(refusal.value))[1])
    study.migrate()
    assert analysed(script, play_out).stats().comparisons[0].difference == 0


def test_a_module_that_is_run_by_name_is_hashed_and_a_script_that_is_not_gets_a_note(script):
    script.edit(learner={"run": "env PYTHONPATH={plan} python -m code.walk --seed {seed}"})
    sources = script.grid().arms["slow"].learner.sources()
    assert sources.keys() == {"code/walk.py", "code/neighbour.py"}
    assert "names no file" not in "".join(advice(script.study()))
    script.edit(learner={"run": "make -C {plan} SEED={seed}"})
    (script.folder / "Makefile").write_text("all:\n\tpython code/walk.py")
    grid = script.grid()
    assert {"Makefile", "code/neighbour.py"} <= grid.naming.files(grid.trained_arms()).keys()
    assert "names no file in the project" in "".join(advice(script.study()))


def test_a_script_that_stops_at_a_nan_has_diverged(script, play_out):
    copy_log(script, [(10, 1), (20, 2), (30, "nan")])
    script.edit(analysis={"floor": -1})
    assert analysed(script, play_out).stats().arms["slow"].failed == [1]
    assert scores(script) == [(50, -1), (100, -1)]


def test_a_script_that_logs_nan_has_diverged(script, play_out):
    script.edit(arms={"wild": {"learner": {"options": {"gain": "nan"}}}})
    stats = analysed(script, play_out).stats()
    assert (stats.arms["wild"].failed, stats.arms["wild"].iqm) == ([1], 51)


@pytest.mark.parametrize(
    "file", ["code/walk.py", "code/neighbour.py", "task-main.json", "data/x/y"]
)
def test_editing_what_it_reads_retrains_it_and_needs_an_amendment(script, file):
    for name in ("task-main.json", "task-other.json", "data/x/y", "code/unused.py"):
        (script.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (script.folder / name).write_text("1\n")
    script.edit(learner={"arguments": ["--config={plan}/task-{task}.json"], "sources": "data"})
    before = script.grid()
    register(script.plan_file, before)
    for name in ("task-other.json", "code/unused.py"):
        (script.folder / name).write_text("2\n")
    assert script.study().grid.runs.keys() == before.runs.keys()
    with (script.folder / file).open("a") as edited:
        edited.write("# edited\n")
    if file.endswith(".py"):
        assert script.study().grid.runs.keys() == before.runs.keys()
        with (script.folder / file).open("a") as edited:
            edited.write("EDITED = True\n")
    assert script.grid().runs.keys().isdisjoint(before.runs)
    with pytest.raises(UserError, match=f"learner.sources.{file}"):
        script.study()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"learner": {"run": RUN + " > out"}}, "no shell reads the command, so >"),
        ({"learner": {"run": "A=1 " + RUN}}, "Begin it with `env A=1`"),
        ({"learner": {"run": RUN + " {sede}"}}, "Did you mean 'seed'"),
        ({"learner": {"run": "python code/walk.py"}}, r"Write \{plan\}/code/walk.py"),
        ({"learner": {"run": "python {plan}/absent.py"}}, "there is no such file"),
        ({"learner": {"run": "no-such-program {seed}"}}, "not a program that can be run"),
        ({"learner": {"sources": ["absent/*"]}}, "no file in .* matches absent"),
        ({"learner": {"scores": None}}, "give `scores`"),
        ({"learner": {"scores": {"final": None}}}, "scores needs `final`"),
        ({"learner": {"policy": "json:loads"}}, "environment: this key is required"),
        ({"arms": {"ours": {"learner": {"kind": "ppo"}}}}, "environment: this key is required"),
        ({"environment": CARTPOLE | {"max_episode_steps": 9}}, "max_episode_steps would have no"),
        ({"metric": "charts/score"}, "goes under learner.scores"),
        ({"environment": CARTPOLE | {"tasks": {"a": {}, "b": {}}}}, "List them as a `suite`"),
    ],
)
def test_a_command_that_cannot_work_is_refused(script, change, message):
    script.edit(**change)
    with pytest.raises(UserError, match=message):
        check_components(script.study())


@pytest.mark.parametrize(
    "line",
    [
        "parser.add_argument('--anneal-lr', action=argparse.BooleanOptionalAction, default=True)",
        "class Args:\n    anneal_lr: bool = True",
    ],
)
def test_false_is_refused_for_a_switch_that_is_on_by_default(script, line):
    script.edit(learner={"options": {"anneal-lr": False, "daemon": False}})
    check_components(script.study())
    (script.folder / "code/neighbour.py").write_text(line)
    with pytest.raises(UserError, match=r"on by default.*`no-anneal-lr: true`"):
        check_components(script.study())


def test_a_script_can_be_spared_the_environment_of_other_arms(script):
    script.edit(environment=CARTPOLE | {"max_episode_steps": 9})
    script.edit(arms={"slow": {"environment": {"kind": "external"}}})
    script.edit(arms={"ours": {"learner": {"kind": "ppo"}}})
    check_components(script.study())


def test_a_command_without_its_seed_gets_a_note(script):
    script.edit(learner={"run": "python {plan}/code/walk.py --steps {budget}"})
    assert "has no {seed}, so its runs cannot be repeated" in "".join(advice(script.study()))


def test_secrets_among_its_words_are_withheld():
    words = ["env", "API_KEY=a", "python", "--wandb-token", "hunter2", "--password=c", "--lr", "1"]
    shown = redact({"learner": {"run": words, "scores": {"key": "score"}}})["learner"]
    assert shown["run"][1::2] == [
        "API_KEY=(withheld)",
        "--wandb-token",
        "--password=(withheld)",
        "1",
    ]
    assert (shown["run"][4], shown["scores"]["key"]) == ("(withheld)", "score")


def test_tuning_and_stages_work_on_a_script(script, play_out):
    claim = {"id": "H1", "arm": "high", "non_inferior_to": "slow", "margin": 50}
    script.edit(arms={"high": {"tuning": {"space": {"options.gain": [5, 6]}}}}, hypotheses=[claim])
    tuning = {"trials": 1, "budget": 20, "space": {"options.gain": [1, 2]}}
    script.edit(tuning=tuning, seeds=[1, 2, 3, 4], stages=3)
    stats = analysed(script, play_out).stats()
    assert stats.arms["high"].iqm in (502.5, 602.5)
    assert (stats.comparisons[0].verdict, stats.comparisons[0].look) == ("non_inferior", 2)


def test_estimate_stops_the_script_and_gives_its_speed(script):
    script.edit(learner={"options": {"wait-at": 50}})
    study = script.study()
    assert estimate_cost(study, study.grid.arms["slow"], seconds=0).rate > 0
    assert [attempt.steps for attempt in read_attempts(study.paths)] == [50]


@pytest.mark.slow
def test_its_whole_tree_counts_in_the_ledger_and_ends_with_it(script, play_out):
    script.edit(learner={"options": {"daemon": True, "events": True}})
    script.edit(learner={"scores": {"files": "runs/*/events.*", "key": "charts/score"}})
    study = analysed(script, play_out)
    assert scores(script) == [(50, 51), (100, 101)]
    assert is_gone(output(script, "daemon.pid"))
    assert read_attempts(study.paths)[0].cpu_seconds >= 0.5


@pytest.mark.slow
def test_a_policy_gets_the_locked_evaluation_and_own_scores_are_marked(script, play_out, write_up):
    (script.folder / "loading.py").write_text(
        "def load(folder, env):\n"
        "    action = int((folder / 'action').read_text())\n"
        "    assert env.action_space.contains(action)\n"
        "    return lambda observation: action\n"
    )
    script.edit(environment=CARTPOLE, evaluation={"episodes": 3}, seeds=[1, 2])
    script.edit(arms={"locked": {"learner": {"policy": "loading:load"}}})
    study = analysed(script, play_out)
    study.freeze()
    stats, episodes = study.stats(), script.table("episodes.csv")
    assert [arm.source for arm in stats.arms.values()] == [
        "self_reported",
        "evaluated",
        "evaluated",
    ]
    assert 8 <= stats.arms["locked"].iqm <= 11 and stats.arms["locked"].curve.steps == [100]
    by_arm = {arm: {row["episode"] for row in episodes if row["arm"] == arm} for arm in stats.arms}
    assert by_arm["locked"] == by_arm["random"] and not by_arm["slow"]
    assert any("The scores of slow are self-reported" in warning for warning in stats.warnings)
    assert "The scores of slow are self-reported." in stats.comparisons[0].sentence
    assert rltrials.load(script.results).policy("locked", 1)(None) == 1

    write_up(study)
    files = study.summaries
    for file in (files.report, files.paper / "scores.tex", files.paper / "methods.tex"):
        assert "self-reported" in file.read_text()
    assert "No verdict rests on them" not in files.report.read_text()
    assert "defaults of the script" in (files.paper / "methods.tex").read_text()
    assert "slow (self-reported)" in (files.cards / "locked/1.md").read_text().replace("\\", "")


def wait_for_step(lab, step):
    lab.wait_for(lambda: study_status(lab.grid())[0].steps == step)


@pytest.mark.slow
def test_killing_the_workflow_leaves_no_process(script):
    script.edit(learner={"options": {"daemon": True, "wait-at": 50}})
    script.start()
    wait_for_step(script, 50)
    pids = [output(script, name) for name in ("script.pid", "daemon.pid")]
    tree = [psutil.Process(int(file.read_text())) for file in pids]
    tree.append(tree[0].parent())
    script.kill()
    psutil.wait_procs(tree, timeout=20)
    assert all(map(is_gone, pids))


@pytest.mark.slow
def test_ctrl_c_reaches_the_script_which_resumes_from_its_checkpoint(script):
    script.edit(learner={"options": {"checkpoint": "{checkpoint}", "wait-at": 30}})
    workflow = script.start()
    wait_for_step(script, 30)
    os.killpg(workflow.pid, signal.SIGINT)
    workflow.wait()
    script.wait_for(lambda: read_attempts(script.grid().paths)[0].status == "interrupted")

    study = script.study()
    (name,) = study.grid.runs
    script.call([script.python, "-m", "rltrials.jobs", study.freeze(), "train", name, "1", "0"])
    evaluate(study, name, 1, 0)
    summaries.scores(study)
    assert scores(script) == [(50, 51), (100, 101)]
    assert output(script, "log30.csv").exists()
    assert [attempt.steps for attempt in read_attempts(study.paths)][:2] == [30, 70]
    assert [row["step"] for row in read_curve(script.run_paths().curve)[:-1]] == [
        *range(10, 101, 10)
    ]
