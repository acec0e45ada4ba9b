"""`{seeds}`: one process of a script trains several runs."""

import os
import shutil
import signal
from pathlib import Path

import pytest

import rltrials
from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.plan.kinds import build_learner
from rltrials.storage.attempts import read_attempts
from rltrials.storage.curves import read_curve
from rltrials.verify.folder import verify
from rltrials.workflow.preflight import check_components

RUN = "python -S {plan}/herd.py --seeds {seeds} --steps {budget}"
SCORES = {"files": "log.csv", "key": "score", "final": "last"}
BOTH_LOGS = pytest.mark.parametrize("files", ["log.csv", "seed{seed}/log.csv"])


@pytest.fixture
def herd(new_lab, tmp_path):
    lab = new_lab("a {seeds} lab")
    lab.results = lab.folder.with_name("results") / "tiny"
    shutil.copy(Path(__file__).with_name("herd.py"), lab.folder)
    calls = tmp_path / "calls"
    learner = {"kind": "command", "run": RUN, "scores": SCORES, "options": {"calls": str(calls)}}
    lab.plan = {"study": "tiny", "learner": learner, "arms": {"slow": {}}, "seeds": [5, 1, 2]}
    lab.edit(budget=100, snapshots=2, results=str(lab.results.parent))
    lab.edit(resources={"train": {"seeds_per_job": 9}}, analysis={"resamples": 100})
    lab.grid = lambda grid=lab.grid, **config: grid(results=lab.results.parent, **config)
    lab.calls = lambda: calls.read_text().splitlines()
    yield lab
    lab.kill()


@pytest.fixture
def analysed(herd, play_out):
    def run(**learner):
        herd.edit(learner=learner)
        check_components(herd.study())
        study = play_out(herd.study())
        summaries.scores(study)
        summaries.stats(study)
        return study

    return run


def finals(lab):
    rows = (row for row in lab.table("scores.csv") if row["step"] == "100")
    return {int(it["seed"]): it.get("run_failed") != "1" and float(it["return"]) for it in rows}


def curve(lab, seed):
    return [row["score"] for row in read_curve(lab.run_paths(seed=seed).curve) if "score" in row]


def whole(seed):
    return [1000 * seed + step for step in range(10, 101, 10)]


@pytest.mark.parametrize(
    ("learner", "words"),
    [
        ({"run": "a {seeds} b --c={seeds} {{seeds}}"}, "a 1 20 b --c=1,20 {seeds}"),
        ({"options": {"s": "{seeds}", "t": [0, "{seeds}"]}}, "a --s 1 20 --t 0 1 20"),
        ({"options": {"s": "{seeds}"}, "option_format": "hydra"}, "a s=[1,20]"),
        ({"options": {"s": "{seeds}"}, "option_format": "absl"}, "a --s=1,20"),
    ],
)
def test_the_seeds_are_words_or_a_list_or_are_joined_by_commas(learner, words):
    command = build_learner({"kind": "command", "run": "a", "scores": SCORES} | learner, {}, "")
    assert command.line(seeds=[1, 20]) == words.split()


@BOTH_LOGS
def test_one_process_gives_each_seed_its_own_scores_and_a_new_seed_trains_alone(
    herd, analysed, files
):
    study = analysed(scores={"files": files})
    assert not verify(study.summaries.folder, study, ()).faults
    herd.edit(seeds=[5, 1, 2, 0])
    analysed()
    assert herd.calls() == ["1 2 5", "0"]
    assert finals(herd) == {0: 100, 1: 1100, 2: 2100, 5: 5100}
    assert all(curve(herd, seed) == whole(seed) for seed in (0, 1, 2, 5))

    shutil.rmtree(herd.run_folder(seed=1))  # The script ran there, and no other run needs it.
    analysed(scores={"final": "20%"})
    assert finals(herd)[5] == 5095 and herd.calls()[2:] == ["1"]


def test_a_misread_log_is_put_right_without_the_script(herd, analysed):
    with pytest.raises(UserError, match="no metric 'scroe'"):
        analysed(scores={"key": "scroe"})
    with pytest.raises(UserError, match="nothing names the seed, and the command has"):
        analysed(scores={"key": "score", "files": "seed1/log.csv"})
    analysed(scores={"files": "log.csv"})
    assert finals(herd) == {1: 1100, 2: 2100, 5: 5100} and herd.calls() == ["1 2 5"]


@BOTH_LOGS
@pytest.mark.parametrize("fault", ["positions", "positions with a gap"])
def test_positions_are_never_taken_for_seeds(herd, analysed, files, fault):
    with pytest.raises(UserError, match=r"given the seeds 1.*, but its log has 0"):
        analysed(scores={"files": files}, options={"fault": fault})
    assert not any(run.is_trained() for run in herd.grid().runs.values())


@BOTH_LOGS
def test_a_seed_that_the_log_lacks_fails_alone(herd, analysed, files):
    herd.edit(seeds=[1, 2, 5])
    with pytest.raises(UserError, match=r"/5-.*finds no log"):
        analysed(scores={"files": files}, options={"fault": "skips", "victim": 5})
    assert [run.seed for run in herd.grid().runs.values() if run.is_trained()] == [1, 2]
    assert [curve(herd, seed) for seed in (1, 2, 5)] == [whole(1), whole(2), []]


@pytest.mark.slow
def test_a_crash_of_one_seed_spares_the_others(herd):
    herd.edit(learner={"options": {"fault": "crashes", "victim": 1}})
    assert "exited with status 1" in herd.run("-k", succeeds=False)
    assert [run.seed for run in herd.grid().runs.values() if not run.is_trained()] == [1]
    assert [curve(herd, seed) for seed in (1, 2, 5)] == [whole(1)[:7], whole(2), whole(5)]


def test_a_script_that_trains_only_its_first_seed_gets_one_at_a_time(herd, analysed):
    analysed(options={"fault": "first only"})
    assert finals(herd) == {1: 1100, 2: 2100, 5: 5100}


@pytest.mark.parametrize(
    ("fault", "step", "calls"), [("nan", 70, 1), ("stops at nan", 70, 3), ("stops at nan", 90, 3)]
)
def test_a_nan_fails_its_own_seed(herd, analysed, fault, step, calls):
    analysed(options={"fault": fault, "victim": 2, "fault-at": step})
    assert finals(herd) == {1: 1100, 2: False, 5: 5100} and len(herd.calls()) <= calls


def test_seeds_that_the_script_ignores_are_copies(herd, analysed):
    assert "count once: seeds 1, 2, 5" in analysed(options={"fault": "same"}).stats().warnings[0]


def test_each_seed_plays_its_own_policy_and_shared_weights_make_no_copies(herd, analysed):
    loading = herd.folder / "loading.py"
    loading.write_text("def load(folder):\n    return lambda observation: 0\n")
    herd.edit(environment={"kind": "gymnasium", "id": "CartPole-v1"}, evaluation={"episodes": 2})
    with pytest.raises(UserError, match="Give loading:load a parameter `seed`"):
        analysed(policy="loading:load")
    (herd.folder / "by_seed.py").write_text(
        "def load(folder, seed):\n"
        "    return lambda observation: int((folder / f'seed{seed}/action').read_text())\n"
    )
    (study := analysed(policy="by_seed:load")).freeze()
    assert "count once" not in " ".join(study.stats().warnings) and herd.calls() == ["1 2 5"]
    played = [rltrials.load(herd.results).policy("slow", seed)(None) for seed in (1, 2, 5)]
    assert played == [1, 0, 1]


def test_an_arm_is_not_charged_for_the_process_of_one_with_another_budget(herd, analysed):
    herd.edit(arms={"short": {"budget": 50}})
    paths = analysed().paths
    assert [it.batch for it in read_attempts(paths) if it.job == "train"] == [3] * 6


def test_each_task_and_arm_has_its_own_process_and_trials_share_too(herd, analysed):
    herd.edit(suite=["1", "2"], arms={"fast": {"learner": {"arguments": ["--victim", 9]}}})
    herd.edit(
        tuning={
            "trials": 2,
            "budget": 50,
            "seeds_per_trial": 2,
            "space": {"options.wait-at": [1, 3]},
        }
    )
    herd.edit(resources={"train": {"seeds_per_job": 99}})
    analysed(options={"gain": "{task}"})
    assert herd.calls().count("1 2 5") == 4
    assert min(len(call.split()) for call in herd.calls()) > 1
    for row in herd.table("scores.csv"):
        assert float(row["return"]) == int(row["step"]) + 1000 * int(row["seed"]) + int(row["task"])


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        ({"arguments": ["--out", "run{seed}"]}, r"both \{seed\} and \{seeds\}"),
        ({"scores": {"files": "runs/events.*"}}, r"put \{seed\} in `scores.files`"),
    ],
)
def test_what_could_not_tell_the_seeds_apart_is_refused(herd, learner, message):
    herd.edit(learner=learner)
    with pytest.raises(UserError, match=message):
        herd.grid()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop", "seeds", "calls"),
    [
        (signal.SIGINT, [1, 5], ["1 5"]),
        (signal.SIGKILL, [0, 1, 2, 5], ["1 2 5 from 30", "0"]),
    ],
)
def test_a_checkpoint_resumes_only_with_its_own_seeds(herd, analysed, stop, seeds, calls):
    herd.edit(learner={"options": {"checkpoint": "{checkpoint}", "wait-at": 30}})
    workflow, last = herd.start(), herd.run_paths(seed=5)
    herd.wait_for(lambda: last.curve.exists() and last.curve.read_text().count("\n") == 4)
    os.killpg(workflow.pid, stop)
    workflow.wait()
    if stop == signal.SIGINT:
        paths = herd.grid().paths
        herd.wait_for(lambda: {it.status for it in read_attempts(paths)} == {"interrupted"})
    herd.edit(seeds=seeds)
    analysed()
    assert herd.calls() == ["1 2 5", *calls]
    assert finals(herd) == {seed: whole(seed)[-1] for seed in seeds}
    assert all(curve(herd, seed) == whole(seed) for seed in seeds)


@pytest.mark.slow
def test_the_jax_example_trains_an_arms_seeds_in_one_process(example, libraries, finish):
    project = example("jax")
    (project.path / ".venv").symlink_to(libraries)
    project.lab.plan |= {"arms": {"gae": project.lab.plan["arms"]["gae"]}, "hypotheses": []}
    project.lab.edit(seeds=[4, 7], budget=30_000, snapshots=3, analysis={"resamples": 100})
    project.lab.edit(resources={"train": {"seeds_per_job": 2}})
    study = finish(project.lab)
    scores = {
        (it["arm"], it["seed"], it["step"]): float(it["return"])
        for it in project.lab.table("scores.csv")
    }
    for run in study.grid.runs.values():
        rows = [it.split(",") for it in (run.paths.work / "output/log.csv").read_text().split()]
        assert {seed for seed, _, _ in rows[1:]} == {"4", "7"}
        assert all(
            scores[run.arm.name, seed, step] == pytest.approx(float(it))
            for seed, step, it in rows[1:]
        )
    assert all(scores["gae", seed, "30000"] > 2 * scores["gae", seed, "10000"] for seed in "47")
