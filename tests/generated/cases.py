"""Plans drawn from a seed. To add a feature, write a function under `@feature`.

Features are drawn in the order of this file. One that does not fit the plan so far returns False
before it changes anything.
"""

import copy
import itertools
import json
import random
import re
from dataclasses import dataclass, field

from . import truth
from .own import world

SCRIPT = "python -S {plan}/train.py --task {task} --seed {seed} --budget {budget}"
SECRET = "hunter2Zq8xLm41Vt7Kp"
"""Every study runs with it in its environment."""
FEATURES, MISTAKES = {}, set()
TIES = ("coarse_scores", "equal_final_scores")
"""With these, scores may say too little to show that two runs are one."""


@dataclass
class Case:
    seed: int
    rng: random.Random
    plan: dict
    features: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    """The user's own, by their paths from the plan's folder."""
    imported: dict[str, truth.Imported] = field(default_factory=dict)
    amended: dict | None = None
    """The plan that is run second, in the same folder."""
    weakened: str | None = None
    """The arm of which the amendment fails one more run."""
    names: dict[str, str] = field(default_factory=dict)
    """What the amendment calls each arm, if it renames them."""
    may_refuse: dict[str, str] = field(default_factory=dict)
    """By feature, a pattern of the error that is right for this plan. Any other is a fault."""
    unit: float = 1
    """About one standard deviation of a score, as hypotheses measure it."""

    @property
    def mistakes(self):
        return MISTAKES.intersection(self.features)

    def has(self, *names):
        return any(name in self.features for name in names)

    def options(self, arm=None):
        block = self.plan["arms"][arm] if arm else self.plan
        return block.setdefault("learner", {}).setdefault("options", {})

    def some_arm(self):
        return self.rng.choice([name for name in self.plan["arms"] if name not in self.imported])

    def claim(self, **keys):
        claims = self.plan.setdefault("hypotheses", [])
        claims.append({"id": f"H{len(claims) + 1}", **keys})

    def pair(self, runs_only=False):
        names = [*truth.arms(self.plan), *self.imported]
        if runs_only:
            return self.rng.sample([name for name in names if name != "published"], 2)
        trained = list(truth.arms(self.plan))
        first = self.rng.choice(trained + trained[:1] * 2)
        other = self.rng.choice([name for name in names + self.plan["baselines"] if name != first])
        return first, other

    def size(self, *choices):
        return round(self.rng.choice(choices) * self.unit, 4)

    def reason(self, refusal):
        fitting = (name for name, it in self.may_refuse.items() if re.search(it, str(refusal)))
        return next(fitting, None)


def feature(chance, needs=(), without=()):
    """It is drawn with this chance, if the plan has one of `needs` and none of `without`."""

    def register(function):
        FEATURES[function.__name__] = function, chance, needs, without
        return function

    return register


def mistake(function):
    """For a feature that must be refused before any job. It sets `may_refuse`."""
    MISTAKES.add(function.__name__)
    return function


def generate(seed):
    rng = random.Random(seed)
    plan = {
        "study": "made",
        "environment": {
            "kind": "gymnasium",
            "id": "subject:Main",
            "max_episode_steps": 1,
            "metrics": {"cost": {"lower_is_better": True}},
        },
        "learner": {"kind": "subject:Told", "options": {"spread": rng.choice([0.3, 1])}},
        "arms": {
            "new": {"learner": {"options": {"tag": "n", "skill": rng.choice([0, 1, 4, 4, -4])}}},
            "old": {"learner": {"options": {"tag": "o"}}},
        },
        "baselines": [],
        "budget": rng.choice([40, 80]),
        "snapshots": rng.choice([1, 2, 4]),
        "evaluation": {"episodes": 2},
        "analysis": {"resamples": 100},
        "resources": {"preload": False},
    }
    case = Case(seed, rng, plan)
    for name, (function, chance, needs, without) in FEATURES.items():
        # Each has its own stream, so that a new feature leaves the plans without it as they were.
        case.rng = random.Random(f"{seed} {name}")
        fits = (not needs or case.has(*needs)) and not case.has(*without)
        if case.rng.random() < chance and fits and function(case) is not False:
            case.features += [name] * (chance < 1)
    return case


def _trained_tasks(plan):
    return list(plan.get("suite", ["main"]))


def _runs(plan):
    return [f"{seed}/{task}" for seed in plan["seeds"] for task in _trained_tasks(plan)]


# What is trained, and on what.


@feature(0.3)
def scripts(case):
    case.plan["learner"] |= _script(case)


def _script(case):
    log = case.rng.choice(["log.csv", "log.jsonl"])
    scores = {"files": log, "key": "return", "final": case.rng.choice(["last", "10%", "25%"])}
    return {"kind": "command", "run": SCRIPT, "scores": scores}


@feature(0.2, needs=["scripts"])
def script_policy(case):
    case.plan["learner"]["policy"] = "subject:load"


@feature(0.3, needs=["scripts"])
def option_format(case):
    case.plan["learner"]["option_format"] = case.rng.choice(["{key}={value}", "--{key}={value}"])


@feature(0.7, needs=["scripts"], without=["script_policy"])
def no_environment(case):
    case.plan["environment"] = {"kind": "external", "metrics": {}}


@feature(0.12, without=["scripts"])
def script_beside_learner(case):
    case.plan["arms"]["old"]["learner"] |= _script(case)


@feature(0.3)
def lower_is_better(case):
    case.plan["metric"] = "cost"
    case.plan["environment"]["metrics"]["cost"] = {"lower_is_better": True}
    for block in (case.plan, case.plan["arms"]["old"]):
        block["learner"].get("scores", {})["key"] = "cost"


@feature(0.35)
def suite(case):
    case.plan["suite"] = {
        task: {}
        if case.has("no_environment")
        else {"environment": {"id": f"subject:{task.title()}"}}
        for task in case.rng.sample(["alpha", "beta", "gamma"], 2)
    }
    case.unit = 2


@feature(0.3, needs=["suite"])
def task_settings(case):
    first, second = case.plan["suite"]
    case.plan["suite"][first] |= {"budget": 160, "learner": {"options": {"skill_task": 1}}}
    case.plan["arms"]["new"]["suite"] = {second: {"learner": {"options": {"skill_task": -1}}}}


@feature(0.2, without=["suite", "scripts", "script_beside_learner"])
def one_policy_many_tasks(case):
    case.plan["environment"]["tasks"] = {"near": {}, "far": {"options": {"bonus": -3}}}


@feature(0.6, needs=["one_policy_many_tasks"])
def held_out_task(case):
    case.plan["environment"]["train_on"] = ["near"]


@feature(0.25, without=["no_environment"])
def baseline(case):
    case.plan["baselines"] = ["random"]


@feature(0.65, needs=["suite"])
def normalised(case):
    case.unit = 0.1
    for task, settings in case.plan["suite"].items():
        start, gain = world.SCALES[task]
        low = 100 - start - 10 * gain if case.has("lower_is_better") else start
        settings |= {"low": low, "high": low + 10 * gain}


@feature(0.3, needs=["normalised"])
def reference_file(case):
    rows = [(task, it.pop("low"), it.pop("high")) for task, it in case.plan["suite"].items()]
    case.files["references.csv"] = _table([("task", "low", "high"), *rows])
    case.plan["reference_scores"] = "references.csv"


@feature(0.7, needs=["baseline"], without=["reference_file"])
def normalised_by_baseline(case):
    if not case.has("normalised"):
        return False
    case.unit = 0.01
    for settings in case.plan["suite"].values():
        settings |= {"low": "random", "high": 250}


@feature(0.2, without=["script_beside_learner"])
def factors(case):
    """They are crossed with the two arms, unless `two_factors` makes a factor of those."""
    big = {"learner": {"options": {"skill_size": case.rng.choice([0.5, 3, -3])}}}
    case.plan["factors"] = {"size": {"small": {}, "big": big}}


@feature(0.12, without=["factors", "suite"])
def third_arm(case):
    case.plan["arms"]["other"] = {"learner": {"options": {"tag": "t", "skill": 2}}}


@feature(1, needs=["scripts", "script_beside_learner"], without=["no_environment", "script_policy"])
def scripts_apart(case):
    """The environment's step limit is for the others, and cannot reach a script."""
    for name in case.plan["arms"] if case.has("scripts") else ["old"]:
        case.plan["arms"][name]["environment"] = {"kind": "external"}


@feature(0.15, without=["factors"])
def tuning(case):
    space = case.rng.choice([[-1, 0, 1], {"low": -1.0, "high": 1.0}])
    case.plan["tuning"] = {"trials": 2, "budget": 20, "episodes": 1}
    case.plan["tuning"]["space"] = {"options.skill_tuned": space}


@feature(0.35)
def batches(case):
    case.plan["resources"]["train"] = {"seeds_per_job": case.rng.choice([2, 3, 20])}
    if not case.has("scripts"):
        case.plan["learner"]["kind"] = "subject:ToldTogether"


@feature(0.7, needs=["scripts"])
def shared_process(case):
    case.plan["learner"]["run"] = SCRIPT.replace("--seed {seed}", "--seeds={seeds}")


@feature(1)
def seeds(case):
    cells = len(truth.arms(case.plan)) * len(case.plan.get("suite", [0]))
    count = case.rng.choice({2: [4, 5, 6, 6], 3: [5], 4: [3, 4]}.get(cells, [3]))
    case.plan["seeds"] = case.rng.sample(range(1, 30), count)


@feature(0.25)
def stages(case):
    if len(case.plan["seeds"]) < (3 if case.has("suite") else 4):
        return False
    case.plan["seeds"] += [30, 31][: 1 + (len(truth.arms(case.plan)) < 4)]
    case.plan["stages"] = min(case.rng.choice([3, 4]), len(case.plan["seeds"]) - 1)
    case.may_refuse["stages"] = "even the last look can give no verdict"


# What the runs do.


@feature(0.12)
def coarse_scores(case):
    """Honest runs then tie."""
    case.options()["rounds"] = 1


@feature(0.08, without=["coarse_scores"])
def equal_final_scores(case):
    case.options().update(ceiling=3, spread=0.3)


@feature(0.2, needs=["scripts"])
def early_nan(case):
    case.options()["silent_until"] = 2


@feature(0.15, needs=["scripts"], without=["script_policy"])
def overshoot(case):
    case.options(case.some_arm())["overshoot"] = 3


@feature(0.35)
def failed_seeds(case):
    rng, runs = case.rng, _runs(case.plan)
    for arm in rng.sample(["new", "old"], rng.choice([1, 1, 1, 2])):
        failed = rng.sample(runs, rng.choice([1, 1, 2, len(runs) - 1]))
        case.options(arm).update(fails="+".join(failed), fails_after=rng.choice([0, 25]))
    if not case.has("scripts"):
        case.options()["fails_by"] = rng.choice(["loss", "exception", "weights"])


@feature(0.15, needs=["failed_seeds"])
def failed_arm(case):
    for arm in ("new", "old"):
        case.options(arm).pop("fails", None)
    case.options(case.rng.choice(["new", "old"]))["fails"] = "+".join(_runs(case.plan))


@feature(0.15, needs=["failed_seeds"], without=["scripts", "failed_arm"])
def crashed_seeds(case):
    """They are put on record with `rltrials fail`."""
    case.options()["fails_by"] = "crash"


@feature(0.4, needs=["failed_seeds"])
def floor(case):
    """The second choice is a floor that finished runs end below."""
    value = case.rng.choice([-60, -60, 4])
    value = 100 - value if case.has("lower_is_better") else value
    if case.has("suite") and case.rng.random() < 0.5:
        for settings in case.plan["suite"].values():
            settings["floor"] = value
    else:
        case.plan["analysis"]["floor"] = value


@feature(0.3, without=["floor"])
def worst_value(case):
    if "cost" not in case.plan["environment"]["metrics"]:
        return False
    case.plan["environment"]["metrics"]["cost"] |= {"worst": 200, "best": -200}


@feature(0.2, without=["floor"])
def bounded_return(case):
    case.plan["environment"]["metrics"]["return"] = {"worst": -1000, "best": 1000}


@feature(0.15, without=[*TIES, "failed_seeds"])
def copied_seeds(case):
    first, *others = case.rng.sample(case.plan["seeds"], case.rng.choice([2, 2, 3]))
    if len(others) + 1 == len(case.plan["seeds"]):
        others.pop()
    case.options(case.some_arm())["copies"] = "+".join(f"{seed}/{first}" for seed in others)


@feature(0.06, without=[*TIES, "failed_seeds", "copied_seeds"])
def ignored_seed(case):
    case.options("old")["ignores_seed"] = 1
    case.plan["seeds"].sort()


@feature(0.4, needs=["ignored_seed"], without=["factors"])
def deterministic_arm(case):
    case.plan["analysis"]["deterministic"] = ["old"]


@feature(0.4, needs=["copied_seeds"])
def copies_on_one_task(case):
    if not case.has("suite"):
        return False
    case.options()["copies_on"] = next(iter(case.plan["suite"]))


@feature(0.08, needs=["suite"], without=[*TIES, "task_settings", "failed_seeds"])
def ignored_task(case):
    case.options(case.some_arm())["ignores_task"] = 1


@feature(0.04, without=[*TIES, "failed_seeds", "factors"])
def ignored_setting(case):
    case.options("new").update(tag="o", skill=0, unused=1)
    case.options("old")["skill"] = 0


# Scores from elsewhere.


@feature(0.25)
def imported_logs(case):
    rng = case.rng
    options = {"tag": "i", "skill": rng.choice([0, -3, -12, 3])}
    seeds = rng.sample(range(40, 60), rng.choice([4, 5, 7]))
    case.imported["logged"] = truth.Imported(options, seeds, rng.choice([None, "last", "50%"]))


@feature(0.25, needs=["imported_logs"])
def imported_copies(case):
    logged = case.imported["logged"]
    logged.options["copies"] = f"{logged.seeds[1]}/{logged.seeds[0]}"


@feature(0.2, needs=["imported_logs"])
def imported_failure(case):
    logged, task = case.imported["logged"], _trained_tasks(case.plan)[0]
    logged.options |= {"fails": f"{logged.seeds[2]}/{task}", "fails_after": 25}


@feature(0.3, needs=["imported_logs"])
def imported_overshoot(case):
    case.imported["logged"].length = 2


@feature(0.25, needs=["imported_logs"], without=["imported_failure"])
def imported_resumed(case):
    """Each run went back to a checkpoint, and its log holds the points that were outdated."""


@feature(0.3, needs=["imported_logs"])
def imported_selection(case):
    """One table holds the scores of training too."""


@feature(0.3, needs=["imported_logs"])
def imported_without_header(case):
    """Its table has no line of names."""


@feature(0.08)
def published_constant(case):
    case.imported["published"] = truth.Imported({"tag": "p", "skill": -2}, [""])


@feature(1)
def write_imported(case):
    plan, metric = case.plan, case.plan.get("metric", "return")
    for name, arm in case.imported.items():
        runs, options = {}, {"final": arm.final} if arm.final else {}
        for (task, (trained, _)), seed in itertools.product(truth.tasks(plan).items(), arm.seeds):
            points = list(arm.points(plan, task, seed).items())
            if seed and case.has("imported_resumed"):
                points[1:1] = [(step, -99.0) for step, _ in points[1:3]]
            runs[task, seed] = [
                ({"step": step} if seed else {})
                | {metric: value}
                | {"run_failed": int(world.has_failed(arm.options, trained, seed, step))}
                for step, value in points
            ]
        if arm.seeds[0] and "fails" not in arm.options and case.rng.random() < 0.5:
            files = name + "/{task}/{seed}.jsonl"
            for (task, seed), rows in runs.items():
                case.files[files.format(task=task, seed=seed)] = "\n".join(map(json.dumps, rows))
        else:
            rows = [
                {"task": task, "seed": seed} | it
                for (task, seed), own in runs.items()
                for it in own
            ]
            if case.has("imported_selection"):
                splits = ({"split": "train", metric: 77}, {"split": "test"})
                rows = [row | split for row in rows for split in splits]
                options["where"] = {"split": "test"}
            lines = [list(rows[0]), *map(dict.values, rows)]
            if case.has("imported_without_header"):
                options["header"] = lines.pop(0)
            case.files[files := f"{name}.csv"] = _table(lines)
        plan["arms"][name] = {"logs": {"files": files, "key": metric, **options}}


def _table(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


# What is claimed. A plan that draws none of these compares all pairs.


@feature(0.55)
def beats(case):
    arm, other = case.pair()
    case.claim(arm=arm, beats=other, **({"by": case.size(0.5, 2)} if case.seed % 3 == 0 else {}))


@feature(0.25)
def equivalent_to(case):
    arm, other = case.pair()
    case.claim(arm=arm, equivalent_to=other, margin=case.size(1, 4, 10))


@feature(0.25)
def non_inferior_to(case):
    arm, other = case.pair()
    case.claim(arm=arm, non_inferior_to=other, margin=case.size(1, 4, 10))


@feature(0.2, without=["script_policy", "normalised_by_baseline"])
def faster_than(case):
    case.plan["snapshots"] = 4
    case.options("old")["slowness"] = 40
    starts = [start + 3 * gain for start, gain in map(world.SCALES.get, _trained_tasks(case.plan))]
    goal, top = (0.3, 1) if case.has("normalised") else (sum(starts) / len(starts), 100)
    arm, other = case.pair(runs_only=True)
    reaches = top - goal if case.has("lower_is_better") else goal
    case.claim(arm=arm, faster_than=other, reaches=reaches, step_share=case.rng.choice([0.75, 1]))


@feature(0.6, needs=["factors"])
def main_effect(case):
    level, other = case.rng.sample(["small", "big"], 2)
    kind = case.rng.choice(["beats", "beats", "equivalent_to", "non_inferior_to"])
    margin = {} if kind == "beats" else {"margin": case.size(2, 6)}
    case.claim(factor="size", level=level, **{kind: other}, **margin)


@feature(0.3)
def second_metric(case):
    arm, other = case.rng.sample(list(truth.arms(case.plan)), 2)
    metric = "return" if case.has("lower_is_better") else "cost"
    if not case.has("script_policy"):
        case.plan["environment"]["metrics"].setdefault("cost", {"lower_is_better": True})
        for block in (case.plan, case.plan["arms"]["old"]):
            block["learner"].get("scores", {})["metrics"] = [metric]
    kind = case.rng.choice([{"beats": other}, {"non_inferior_to": other, "margin": 6}])
    case.claim(arm=arm, metric=metric, **kind)


@feature(0.2, without=["deterministic_arm"])
def limit(case):
    arm = case.rng.choice([*truth.arms(case.plan), *(case.imported.keys() - {"published"})])
    middle = 0.5 if case.has("normalised") else 100 * case.has("lower_is_better")
    bound = middle + case.size(-30, -10, 10, 30)
    case.claim(arm=arm, **{case.rng.choice(["at_most", "at_least"]): bound})


def _some_claims(case):
    """At least one, if there are any."""
    claims = case.plan.get("hypotheses", [])
    return case.rng.sample(claims, case.rng.randint(bool(claims), len(claims)))


@feature(0.25, without=["script_policy", "published_constant"])
def area(case):
    case.plan["snapshots"] = max(case.plan["snapshots"], 2)
    for block in _some_claims(case) or [case.plan["analysis"]]:
        block |= {} if "faster_than" in block else {"score": "area"}


@feature(0.4, needs=["suite", "one_policy_many_tasks"])
def chosen_tasks(case):
    choices = ["all", *([task] for task in truth.tasks(case.plan))]
    choices += ["held_out"] * case.has("held_out_task")
    for block in _some_claims(case) or [case.plan["analysis"]]:
        block["tasks"] = case.rng.choice(choices)


@feature(0.15)
def decision_rule(case):
    case.plan["analysis"] |= case.rng.choice(
        [{"alpha": 0.2}, {"alpha": 0.01}, {"improvement": 0.9}]
    )


@feature(0.3, needs=["baseline"], without=["stages"])
def exclude_unstable(case):
    case.plan["analysis"]["exclude_unstable"] = True


@feature(0.6, needs=["factors"])
def two_factors(case):
    """The arms keep their names, as `new-small`. From here on, `plan["arms"]` may be empty."""
    arms = case.plan["arms"]
    case.plan["factors"] = {
        "method": {name: arms.pop(name) for name in ("new", "old")}
    } | case.plan["factors"]


@feature(0.7, needs=["two_factors"])
def interaction(case):
    case.options()["synergy"] = case.rng.choice([0, 0.5])
    case.claim(interaction=case.rng.sample(["method", "size"], 2))


# The folder, and what the user does in it.


@feature(0.7)
def registered(case):
    """Otherwise the study is exploratory."""


@feature(0.2)
def drawn_figures(case):
    """Drawing costs more than all the rest, so the other plans get blank figures."""


@feature(0.4)
def labelled(case):
    """It comes after every feature that adds a name."""
    plan = case.plan
    levels = [level for own in plan.get("factors", {}).values() for level in own]
    names = [*plan.get("arms", ()), *plan.get("factors", ()), *levels, *plan.get("suite", ())]
    plan["labels"] = {name: f"${name}_1$ <b>&" for name in names if case.rng.random() < 0.7}
    band = case.rng.choice(["interval", "standard_error", "standard_deviation", "seeds", "none"])
    plan["figures"] = {"band": band, "width": case.rng.choice([3.25, 6.75])}
    if case.rng.random() < 0.5:
        plan["figures"]["style"] = "paper.mplstyle"
        case.files["paper.mplstyle"] = "font.family: serif"


@feature(0.3)
def own_files(case):
    for name in ("notes.txt", "figures/plot.py", "figures/mine.pdf", "paper/notes.tex"):
        case.files[f"results/made/{name}"] = "mine"


@feature(0.3)
def cluttered_project(case):
    """Some of these count and are frozen, and one is too large for that."""
    case.files |= {"conf/unused.yaml": "a: 1", "README.md": "Mine.", "plot.py": "import pylab"}
    case.files |= {"large.bin": " " * 3 * 2**20, "scratch/old.csv": "1", "STOP": ""}
    case.plan["ignore_files"] = ["scratch/"]


@feature(0.1)
def replayed(case):
    """`verify` also plays every policy again."""


# Mistakes.


@feature(0.02)
@mistake
def own_file_in_the_way(case):
    name = case.rng.choice(["scores.csv", "report.html", "figures/aggregate_iqm.pdf", "ledger.md"])
    case.files[f"results/made/{name}"] = "mine"
    case.may_refuse["own_file_in_the_way"] = name


@feature(0.01)
@mistake
def misspelt_setting(case):
    case.plan["learner"]["learning_rte"] = 0.1
    case.may_refuse["misspelt_setting"] = "learning_rte"


@feature(0.1, needs=["scripts"])
@mistake
def secret_in_plan(case):
    case.plan["learner"] |= case.rng.choice(
        [
            {"run": f"env WANDB_API_KEY={SECRET} {SCRIPT}"},
            {"arguments": ["--token", SECRET]},
            {"options": {"api-key": SECRET}},
            {"options": {"db": f"postgres://me:{SECRET}@localhost/db"}},
        ]
    )
    case.may_refuse["secret_in_plan"] = "(?i)secret"


@feature(0.15, needs=["scripts"], without=["secret_in_plan", "task_settings"])
@mistake
def script_without_task(case):
    if not case.has("suite"):
        return False
    case.plan["learner"]["run"] = SCRIPT.replace("--task {task} ", "")
    case.may_refuse["script_without_task"] = "{task}"


@feature(0.05, needs=["scripts"], without=["factors", "tuning", "task_settings"])
@mistake
def same_command(case):
    case.plan["arms"]["new"] = copy.deepcopy(case.plan["arms"]["old"])
    case.plan["learner"].pop("option_format", None)
    case.options("new")["verbose"] = False
    case.may_refuse["same_command"] = "same"


# Amendments, of which a plan gets at most one.


def _amend(case):
    if case.amended or case.mistakes:
        return None
    case.amended = copy.deepcopy(case.plan)
    return case.amended


@feature(0.2, without=["crashed_seeds", "failed_arm", "factors"])
def one_more_failure(case):
    if not (plan := _amend(case)):
        return False
    case.weakened = case.some_arm()
    options = plan["arms"][case.weakened]["learner"]["options"]
    run = case.rng.choice(_runs(plan))
    options["fails"] = "+".join(filter(None, [options.get("fails"), run]))


@feature(0.25, without=["stages", "baseline", "failed_seeds", *TIES])
def one_more_copy(case):
    if not (plan := _amend(case)):
        return False
    plan["seeds"].append(case.rng.choice(plan["seeds"]) + world.WRAP)


@feature(0.06)
def amended_seeds(case):
    if not (plan := _amend(case)):
        return False
    plan["seeds"].append(35)


@feature(0.06)
def amended_claims(case):
    if not (plan := _amend(case)):
        return False
    arm, other = case.pair()
    plan["hypotheses"] = [{"id": "New", "arm": arm, "beats": other}]
    plan["question"] = "What if we ask this?"


@feature(0.06, without=["imported_logs", "published_constant"])
def amended_budget(case):
    if not (plan := _amend(case)):
        return False
    plan["budget"] *= 2


@feature(0.15, without=["crashed_seeds"])
def renamed(case):
    """The arms pass their names on, and arms, tasks and factors are listed backwards."""
    if not (plan := _amend(case)):
        return False
    own = [name for name in plan["arms"] if name not in case.imported]
    names = dict(zip(own, [*own[1:], "other"], strict=False))
    plan["arms"] = {names.get(name, name): arm for name, arm in reversed(plan["arms"].items())}
    if isinstance(plan.get("suite"), dict):
        plan["suite"] = dict(reversed(plan["suite"].items()))
    if "factors" in plan:
        plan["factors"] = dict(reversed(plan["factors"].items()))
    for name, (levels, _) in truth.arms(case.plan).items():
        listed = [names[name.partition("-")[0]]] if own else []
        case.names[name] = "-".join([*listed, *reversed(levels.values())])
    for claim in plan.get("hypotheses", []):
        for key in claim.keys() & {
            "arm",
            "beats",
            "equivalent_to",
            "non_inferior_to",
            "faster_than",
        }:
            if "arm" in claim:
                claim[key] = case.names.get(claim[key], claim[key])
    if "labels" in plan:
        plan["labels"] = {names.get(name, name): it for name, it in plan["labels"].items()}
    if declared := plan["analysis"].get("deterministic"):
        plan["analysis"]["deterministic"] = [case.names.get(name, name) for name in declared]


@feature(0.2, without=["crashed_seeds"])
def upgraded_package(case):
    """The plan stays as it is, and is run again after a package of its runs was upgraded."""
    return not (case.amended or case.mistakes)
