import re
from contextlib import closing

import pytest

from rltrials.errors import UserError
from rltrials.jobs.evaluator import Evaluator


def first_run(study, arm):
    return next(run for run in study.grid.runs.values() if run.arm.name == arm)


def resumes_exactly(run, site):
    def trainer():
        return closing(run.arm.learner.trainer(run.arm.environment, site, run.seed, run.arm.steps))

    with trainer() as whole:
        whole.update()
        state = whole.state()
        rows = [whole.update() for _ in range(3)]
    with trainer() as resumed:
        resumed.restore(state)
        return [resumed.update() for _ in range(3)] == rows


@pytest.mark.slow
def test_a_text_task_trains_and_resumes_by_the_defaults(example, model_folder):
    study = example("text").checked(learner={"model": str(model_folder())})
    study.grid.learner.pretrained.build(study.site())
    assert resumes_exactly(first_run(study, "fast"), study.site())


def test_the_random_baseline_picks_a_choice_or_says_that_it_has_none(example, caplog):
    def correct():
        study = folder.checked(evaluation={"episodes": 100})
        evaluator = Evaluator(first_run(study, "random"), study.plan.evaluation, study.site())
        return evaluator.evaluate(0, None)[0].scores["correct"]

    folder = example("text")
    assert 0.35 < correct() < 0.65 and not caplog.text
    folder.replace("shelves.py", ', choices=[" red", " blue"]', "")
    assert correct() == 0 and "lists no choices" in caplog.text


def test_the_example_learner_resumes(example):
    study = example("learner").checked()
    assert resumes_exactly(first_run(study, "exploring"), study.site())


@pytest.mark.slow
def test_a_learner_beside_a_plan_in_another_folder_runs_as_registered(example):
    lab = example("learner").lab
    lab.plan.update(arms={"exploring": lab.plan["arms"]["exploring"]}, hypotheses=[])
    lab.edit(seeds=[1], budget="20k", snapshots=1, baselines=[])
    (inner := lab.folder / "my study").mkdir()
    for name in ("plan.yaml", "tabular.py"):
        (lab.folder / name).rename(inner / name)
    lab.cli("register", "my study/plan.yaml")
    command = [*lab.command("results/tiny/scores.csv", "--cores", 1)[:-1], "my study/plan.yaml"]
    lab.call(command)
    (row,) = lab.table("scores.csv")
    assert float(row["return"]) > 0.2  # A random walk scores 0.02.
    with (inner / "tabular.py").open("a") as file:
        file.write("EDITED = True\n")
    assert "learner.sources.tabular" in lab.call(command, succeeds=False)


TEXT_FAULTS = [
    ("class Shelves(TextEnvironment)", "class Shelves", "not a subclass of rltrials.Environment"),
    ("def make(", "def mak(", "must define make"),
    ("held_out: int", "heldOut: int", "lower case"),
    ("held_out: int", "questions: int", "has a setting 'questions', a name that rltrials"),
    ('{"correct": Metric', '{"Correct": Metric', "lower-case letters"),
    ('Metric("Share on the right shelf", best=1)', '"Share"', "dict of names and rltrials.Metric"),
    ('Metric("Share', 'Metrik("Share', "NameError"),
    ("def metrics(", "def sources(", "add to `super().sources()`"),
    ("return Shelving(", "return list(", "must return a TextEnv"),
    ("return self.prompt, {}", "return lead, {}", "must give a Prompt"),
    ("return self.prompt, float", "return None, float", "even at the end"),
    ('[" red", " blue"]', "[1, 2]", "not all str"),
    ("True, False, {", "False, False, {", "went on for 1000 turns"),
    ('{"metrics": {"correct": correct}}', '{"correct": correct}', "has no 'correct'"),
    ('{"metrics"', '{"details": {1}, "metrics"', "must give JSON"),
    ("super().reset(seed=seed)", "self.np_random = __import__('numpy').random", "AttributeError"),
    ("self.prompt", "self.asked", "must keep the prompt that it returns in `self.prompt`"),
]
LEARNER_FAULTS = [
    ('    interface = "control"\n', "", 'must set `interface = "control"`'),
    ("def policy(", "def polisy(", "must define policy"),
    ("    @property\n", "", "`stride` must be a @property"),
    ("(Learner)", "", "not a subclass of rltrials.Learner"),
]


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "message"),
    [("text", "shelves.py", *fault) for fault in TEXT_FAULTS]
    + [("learner", "tabular.py", *fault) for fault in LEARNER_FAULTS],
)
def test_a_fault_is_told_with_its_file_and_line(example, name, file, old, new, message):
    folder = example(name)
    folder.write(file, (folder.path / file).read_text().replace(old, new))
    with pytest.raises(UserError, match=re.escape(message)) as error:
        folder.checked()
    assert re.search(rf"{file}, line \d+", str(error.value))


def test_a_branch_that_alters_its_episode_is_refused(example):
    folder = example("text")
    folder.replace("shelves.py", "        return self.prompt, {}", "        self.n = 0\n$")
    folder.replace("shelves.py", "$", "        return self.prompt, {}\n    def branch(s): return s")
    folder.replace("shelves.py", "float(correct)", "setattr(self, 'n', self.n + 1) or self.n")
    with pytest.raises(UserError, match="branch that differs from its episode, or that alters it"):
        folder.checked()


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("text", {"kind": "shelves:Shelving"}, "Name the rltrials.TextEnvironment"),
        ("text", {"kind": "shelves:shelves"}, "Did you mean 'Shelves'"),
        ("text", {"kind": "Shelves"}, "as `module:Class`"),
        ("text", {"held_ou": 1}, "Did you mean 'held_out'"),
        ("gymnasium", {"kind": "docking:Docking"}, "write `kind: gymnasium`"),
    ],
)
def test_a_wrong_kind_or_setting_is_named(example, name, given, message):
    with pytest.raises(UserError, match=message):
        example(name).checked(environment=given)
