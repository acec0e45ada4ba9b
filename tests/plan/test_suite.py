import pytest

from rltrials.errors import UserError
from rltrials.plan.references import BUNDLED, ReferenceTable
from rltrials.storage.paths import RunKey
from rltrials.study.checks import too_few_seeds
from rltrials.study.registration import register
from rltrials.workflow.preflight import advice, check_components

SUITE = {
    "CartPole-v1": {"low": "random", "high": 500},
    "swing": {"environment": {"id": "Acrobot-v1"}, "budget": 64, "low": -500, "high": "1e2"},
}


@pytest.fixture
def suite(lab):
    lab.write(environment={"kind": "gymnasium"}, suite=SUITE)
    return lab


def test_there_is_a_run_for_each_arm_task_and_seed(suite):
    grid = suite.grid()
    runs = {run.key: run for run in grid.runs.values()}
    assert len(runs) == 3 * 2 * 2
    run = runs[RunKey("fast", 2, "swing")]
    assert (run.arm.environment.id, run.arm.steps) == ("Acrobot-v1", 64)
    assert run.name.startswith("runs/fast/swing+2-")
    assert runs[RunKey("random", 1, "CartPole-v1")].arm.environment.id == "CartPole-v1"
    assert grid.references == {"CartPole-v1": ("random", 500), "swing": (-500, 100)}


def test_later_wins_from_plan_to_task_to_arm_to_the_arms_task(suite):
    def learner(**settings):
        return {"learner": settings}

    suite.edit(
        learner={"gamma": 0.1, "gae_lambda": 0.1, "ent_coef": 0.1, "vf_coef": 0.1},
        suite={"swing": learner(gae_lambda=0.2, ent_coef=0.2, vf_coef=0.2)},
        arms={
            "slow": learner(ent_coef=0.3, vf_coef=0.3)
            | {"suite": {"swing": learner(vf_coef=0.4) | {"budget": 96}}}
        },
    )
    found = [
        (
            arm.learner.gamma,
            arm.learner.gae_lambda,
            arm.learner.ent_coef,
            arm.learner.vf_coef,
            arm.steps,
        )
        for arm in suite.grid().by_task["slow"]
    ]
    assert found == [(0.1, 0.1, 0.3, 0.3, 128), (0.1, 0.2, 0.3, 0.4, 96)]


def test_a_new_task_or_reference_score_keeps_every_run_and_needs_an_amendment(suite):
    before = suite.grid()
    register(suite.plan_file, before)
    before.remember()
    suite.edit(suite={"MountainCar-v0": {"low": -200, "high": -100}, "swing": {"high": -80}})
    after = suite.grid()
    assert {after.runs[name].arm.task for name in after.runs.keys() - before.runs} == {
        "MountainCar-v0"
    }
    assert before.runs.keys() < after.runs.keys() and before.evaluation_key == after.evaluation_key
    with pytest.raises(
        UserError, match=r"(?s)suite.MountainCar-v0: added.*suite.swing.high: 100.0 -> -80"
    ):
        suite.study()


def test_only_tasks_selects_a_part(suite):
    grid = suite.grid(only_tasks="swing", only_seeds=2)
    assert grid.partial and {run.key[1:] for run in grid.selected()} == {(2, "swing")}


def test_tasks_with_runs_of_their_own_add_evidence(suite):
    assert "3 seeds would do" in too_few_seeds(suite.grid())[0]
    assert not too_few_seeds(suite.grid(seeds=[1, 2, 3]))
    speed = {"id": "H1", "arm": "fast", "faster_than": "slow", "reaches": 1, "step_share": 0.5}
    assert "4 seeds would do" in too_few_seeds(suite.grid(seeds=[1, 2, 3], hypotheses=[speed]))[0]


def test_a_list_of_ids_is_pooled_raw_with_a_warning(lab):
    lab.write(suite=["Acrobot-v1", "MountainCar-v0"])
    assert [arm.environment.id for arm in lab.grid().by_task["slow"]] == lab.plan["suite"]
    assert "raw scores will be pooled" in "".join(advice(lab.study()))


def test_arms_may_name_the_whole_learner(lab):
    lab.write(learner={}, arms={"a": {"learner": {"kind": "a2c"}}}, hypotheses=[])
    assert lab.grid().arms["a"].learner.kind == "a2c"


@pytest.mark.parametrize("id", ["ALE/MsPacman-v5", "MsPacmanNoFrameskip-v4", "ms_pacman"])
def test_the_bundled_atari_scores_are_found_by_any_id(id):
    assert ReferenceTable(BUNDLED["atari"]).find(id) == (307.3, 6951.6)


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("r.csv", "Reference scores;;\r\n\r\nTask;Low;High\r\nPong;-20,7;1.014,6\r\n", "cp1252"),
        ("r.txt", "Table 1\ngame\trandom\thuman\nPong\t\u221220.7\t1,014.6\n", "utf-16"),
        ("r.csv", 'Low and high\ngame,random,human,ours\nPong,-20.7,"1,014.6",3\n', "utf-8-sig"),
        ("r.md", "| task | low | high |\n|---|---|---|\n| Pong | -20.7 | **1014.6** |\n", "utf-8"),
        ("r.json", '[{"task": "Pong", "low": -20.7, "high": 1014.6}]', "utf-8"),
    ],
)
def test_reference_scores_are_read_as_any_table_is(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert ReferenceTable(tmp_path / name).find("ALE/Pong-v5") == (-20.7, 1014.6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task;low;high\nPong;0;1.014\n", "line 2: '1.014' could be a decimal.*Write thousands"),
        ("Pong,0,1\n", "names its columns `task`, `low` and `high`"),
        ("task,low,best\nPong,0,1\n", "these are task, low, best"),
        ("task,low,high\nPong,0,\n", "line 2: a row needs a task and two finite scores"),
        ("task,low,high\nPong,2,1\n", r"line 2: low \(2\) must be below high"),
    ],
)
def test_doubtful_reference_scores_are_refused(tmp_path, text, message):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        ReferenceTable(tmp_path / "r.csv")


def test_a_file_of_reference_scores_fills_in_and_is_registered_by_value(suite):
    file = suite.folder / "scores.csv"
    file.write_text("\ufeffTask, Low, High\r\nAcrobot-v1,-500,-80\r\nCartPole-v1,20,400\r\n")
    suite.edit(reference_scores="scores.csv", suite={"swing": {"low": None, "high": None}})
    suite.edit(suite={"CartPole-v1": {"high": None}})
    assert suite.grid().references == {"CartPole-v1": ("random", 400), "swing": (-500, -80)}
    register(suite.plan_file, suite.grid())
    file.write_text(file.read_text().replace("-80", "-90"))
    with pytest.raises(UserError, match=r"suite\.swing\.high: -80\.0 -> -90\.0"):
        suite.study()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"suite": {"swing": {"high": None}}}, "suite.swing: give its `low` and `high`"),
        ({"suite": {"swing": {"high": -600}}}, "must be below high"),
        ({"suite": {"swing": {"low": "rnadom"}}}, "neither a number nor among"),
        ({"suite": {"swing": {"learner": {"gama": 1}}}}, "On the task swing, arms.slow.learner"),
        ({"suite": {"again": SUITE["swing"]}}, "swing and again have the same settings"),
        ({"suite": {"a/b": {}, "a_b": {}}}, "would share their folders"),
        ({"suite": {"swing": {"environment": {"tasks": {"a": {}, "b": {}}}}}}, "has one score"),
        ({"arms": {"slow": {"suite": {"swign": {}}}}}, "Did you mean 'swing'"),
        ({"only_tasks": ["swign"]}, "Did you mean 'swing'"),
        ({"reference_scores": "atari", "suite": {"swing": {"low": None}}}, "no reference scores"),
        ({"reference_scores": "absent.csv"}, "Cannot read the reference scores"),
    ],
)
def test_a_faulty_suite_is_refused(suite, change, message):
    suite.edit(**change)
    with pytest.raises(UserError, match=message):
        suite.grid()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "message"),
    [
        ({"algorithm": "dqn"}, "Arm mine on Pendulum-v1: dqn cannot train"),
        ({"algorithm": "ppo", "options": {"n_stpes": 8}}, "Arm mine on CartPole-v1: .*'n_steps'"),
        ({"algorithm": "ppq"}, "On the task CartPole-v1, arms.mine.*'ppo'"),
    ],
)
def test_an_algorithm_that_cannot_run_is_refused_with_its_arm_and_task(lab, learner, message):
    lab.write(
        learner={"kind": "sb3"},
        suite=["CartPole-v1", "Pendulum-v1"],
        arms={"mine": {"learner": learner}},
        hypotheses=[],
    )
    with pytest.raises(UserError, match=message):
        check_components(lab.study())
