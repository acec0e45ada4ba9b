"""Check a finished study's scores against the truth, and its statistics against the oracle."""

import copy
import csv
import itertools
import json
import math
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np

from . import oracle, truth
from .own import world
from .running import FOLDER


def same(found, expected, what):
    assert np.allclose(found, expected, rtol=1e-7, atol=1e-9), f"{what}: {found}, not {expected}"


class Results:
    def __init__(self, plan, imported, begun):
        """`begun` is whether the folder held runs of an earlier plan."""
        self.plan, self.imported, self.begun = plan, imported, begun
        self.stats = json.loads((FOLDER / "stats.json").read_text())
        self.metric, self.tasks = plan.get("metric", "return"), list(truth.tasks(plan))
        self.levels = {name: levels for name, (levels, _) in truth.arms(plan).items()}
        self.analysis = {"alpha": 0.05, "improvement": 0.5} | plan["analysis"]
        self.chosen = truth.chosen_tasks(plan, self.analysis.get("tasks"))
        self.rows = defaultdict(lambda: defaultdict(dict))
        """By arm, by seed and task, and by step."""
        with (FOLDER / "scores.csv").open() as file:
            for row in csv.DictReader(file):
                self.rows[row["arm"]][row["seed"], row["task"]][int(row["step"])] = row

    def check(self):
        self._check_scores()
        for arm in self.levels:
            self._check_seeds(arm)
        for arm in self.rows:
            self._check_arm(arm)
        for claim, found in self.claims():
            self._check_claim(claim, found)
        self._check_family()
        self._check_failures_undone()

    # The scores.

    def trained(self, arm, task):
        return truth.Trained.of(self.plan, arm, task, self._tuned(arm))

    def _tuned(self, arm):
        """The values of the trial that truly scored best."""
        if "tuning" not in self.plan:
            return {}
        scores = defaultdict(list)
        (protocol,) = FOLDER.glob("protocol-*.json")  # The folder may have an earlier name.
        trials = json.loads(protocol.read_text())["searches"][arm]["trials"]
        for file in (FOLDER / name for names in trials for name in names):
            trial = json.loads(file.read_text())
            values = tuple(trial["values"].items())
            for entry in trial["evaluations"]:
                run = truth.Trained.of(self.plan, arm, entry["task"], values)
                run.budget = self.plan["tuning"]["budget"]
                told = run.scores(trial["seed"], run.budget)[self.metric]
                same(entry["scores"][self.metric], told, f"The score in {file}")
                scores[trial["number"], values].append((told, trial["score"]))
        # A baseline that normalises a trial plays other episodes than those of scores.csv.
        which = int("suite" in self.plan)
        means = {key: fmean(it[which] for it in told) for key, told in sorted(scores.items())}
        return dict(max(means, key=lambda key: _sign(self.metric) * means[key])[1])

    def seeds(self, arm):
        """Those with scores, in the plan's order."""
        found = {seed for seed, _ in self.rows[arm]}
        listed = self.imported[arm].seeds if arm in self.imported else self.plan["seeds"]
        assert found <= set(map(str, listed)), f"{arm} has the seeds {found}"
        return [seed for seed in listed if str(seed) in found]

    def _check_seeds(self, arm):
        """It has all that its claims took, unless its first three proved to be one run."""
        seeds, found = self.plan["seeds"], self.stats["comparisons"]
        looks = [it["look"] for it in found if arm in it["weights"]]
        due = seeds[: self._seeds_at("stages" in self.plan and max(looks, default=1)) or None]
        first = zip(*self.runs(arm, 3).values(), strict=True)
        if len(due) > 3 and any(len(set(runs)) == 1 for runs in first):
            # In process, seeds run in the order of their numbers, not in the plan's.
            batched = "train" in self.plan["resources"] or "{seeds}" in str(self.plan["learner"])
            in_time = seeds == sorted(seeds) and not self.begun and not batched
            assert self.seeds(arm) == due[:3] or not in_time, f"{arm} went on with its copies"
        else:
            assert self.seeds(arm) == due, f"{arm} has the seeds {self.seeds(arm)}, not {due}"

    def _check_scores(self):
        names = {*self.levels, *self.imported, *self.plan["baselines"]}
        assert set(self.rows) == set(self.stats["arms"]) == names
        for arm, task in itertools.product([*self.levels, *self.imported], self.tasks):
            trained = None if arm in self.imported else self.trained(arm, task)
            for seed in self.seeds(arm):
                told = (
                    trained.curve(seed)
                    if trained
                    else self.imported[arm].curve(self.plan, task, seed)
                )
                rows = self.rows[arm][str(seed), task]
                assert rows.keys() == told.keys(), f"The steps of {arm} {seed}: {list(rows)}"
                for step, row in rows.items():
                    where = f"{arm}, seed {seed}, on {task} at step {step}"
                    assert _failed(row) == (told[step] is None), f"run_failed of {where}"
                    for metric, value in (
                        told[step] or {self.metric: self._floor(task, self.metric)}
                    ).items():
                        same(float(row[metric]), value, f"The {metric} of {where}")

    def _given_floor(self, task, metric):
        floor = self.plan["environment"]["metrics"].get(metric, {}).get("worst")
        for block in (self.analysis, self.plan.get("suite", {}).get(task, {})):
            floor = block.get("floor", floor) if metric == self.metric else floor
        return floor

    def _has_true_floor(self, task, metric):
        """One that the plan gives, and that no finished run ends below."""
        floor, finals = self._given_floor(task, metric), self._finished(task, metric, finals=True)
        return floor is not None and all(_sign(metric) * (it - floor) >= 0 for it in finals)

    def _finished(self, task, metric, finals):
        """The scores before any failure, or only the last of each trained run."""
        return [
            float(row[metric])
            for runs in self.rows.values()
            for (_, own), rows in runs.items()
            for step, row in rows.items()
            if own == task and not _failed(row) and row.get(metric)
            if not finals or 0 < step == max(rows)
        ]

    def _floor(self, task, metric):
        """Without a true one, it is the worst score. One that proved untrue is only lowered."""
        sign, known = _sign(metric), self._given_floor(task, metric)
        seen = self._finished(task, metric, finals=known is not None)
        return sign * min(sign * it for it in (*seen, known) if it is not None)

    # The numbers that follow from them.

    def runs(self, arm, count=None):
        """For each seed that is no copy, among the plan's first so many, its run on each task."""
        seeds = self.seeds(arm)
        if arm not in self.imported:
            seeds = [seed for seed in seeds if seed in self.plan["seeds"][:count]]
        if arm in self.plan["baselines"]:
            return {seed: [(arm, seed)] for seed in seeds}
        own = {
            trained: (self.imported.get(arm) or self.trained(arm, task)).options
            for task, (trained, _) in truth.tasks(self.plan).items()
        }

        def run(options, task, seed):
            failed = world.has_failed(options, task, seed, math.inf)
            return world.identity(options, task, seed or 0), failed

        runs = {tuple(run(it, task, seed) for task, it in own.items()): seed for seed in seeds}
        return {seed: run for run, seed in runs.items()}

    def _is_excluded(self, arm):
        if not self.analysis.get("exclude_unstable") or arm == "random" or self.seeds(arm) == [""]:
            return False
        peaks = self._curves(arm, self.metric, None)[0].mean(axis=1).max(axis=1)
        return np.mean(peaks <= self.arm("random", self.metric).scores.mean()) > 0.2

    def _is_entangled(self, arms, count):
        """Whether an arm repeats a run but not a whole seed, or has only runs of another arm."""
        runs = [Counter(itertools.chain(*self.runs(arm, count).values())) for arm in arms]
        return any(max(own.values()) > 1 for own in runs) or any(
            one.keys() <= other.keys() for one, other in itertools.permutations(runs, 2)
        )

    def _scale(self, task, metric):
        settings = self.plan.get("suite", {}).get(task, {})
        if "reference_scores" in self.plan:
            with Path(self.plan["reference_scores"]).open() as file:
                settings = next(row for row in csv.DictReader(file) if row["task"] == task)
        if metric != self.metric or "low" not in settings:
            return 0, 1
        if (low := settings["low"]) == "random":
            first = self.plan["seeds"][: self.plan.get("stages")]
            low = fmean(float(self.rows[low][str(seed), task][0][metric]) for seed in first)
        return float(low), float(settings["high"])

    def _curves(self, arm, metric, count):
        """Each of the shape (seeds, tasks, snapshots): signed scores, failures and steps."""

        def point(task, step, row):
            low, high = self._scale(task, metric)
            return _sign(metric) * (float(row[metric]) - low) / (high - low), _failed(row), step

        points = [
            [
                [point(task, *it) for it in sorted(self.rows[arm][str(seed), task].items())]
                for task in self.chosen
            ]
            for seed in self.runs(arm, count)
        ]
        return np.moveaxis(np.array(points), -1, 0)

    def arm(self, name, metric, count=None):
        scores, failed, _ = self._curves(name, metric, count)[..., -1]
        declared = name in self.analysis.get("deterministic", ()) and len(scores) == 1
        constant = declared or self.seeds(name) == [""]
        lost = itertools.compress(self.chosen, failed.any(axis=0))
        true_floor = all(self._has_true_floor(task, metric) for task in lost)
        return oracle.Arm(scores, failed > 0, constant, "suite" in self.plan, true_floor)

    def _area(self, name, metric, count, rivals):
        """Over the snapshots that the arms share. A failed run gets its arm's worst score."""
        curves = {it: self._curves(it, metric, count) for it in rivals}
        arm, (scores, _, steps) = self.arm(name, metric, count), curves[name]
        if name in self.plan["baselines"]:
            return arm
        trained = [
            it[2, 0, 0] for rival, it in curves.items() if rival not in self.plan["baselines"]
        ]
        shared = [all(step in own for own in trained) for step in steps[0, 0]]
        worst = scores.min(axis=(0, 2))
        arm.true_floor &= bool((arm.scores == worst)[arm.failed].all())
        arm.scores = np.where(arm.failed, worst, scores[..., shared].mean(axis=2))
        return arm

    def _on_tasks_of(self, claim):
        own = copy.copy(self)
        own.chosen = truth.chosen_tasks(self.plan, (self.analysis | claim).get("tasks"))
        return own

    def _steps_to(self, name, claim, count):
        scores, failed, steps = self._curves(name, self.metric, count)
        goal, steps = _sign(self.metric) * claim["reaches"], steps[0].mean(axis=0).round()
        reached = (scores.mean(axis=1).round(9) >= goal) & ~failed.any(axis=1)
        return np.where(reached, steps, np.inf).min(axis=1), steps[-1]

    def _check_arm(self, name):
        found, arm = self.stats["arms"][name], self.arm(name, self.metric)
        scores = _sign(self.metric) * arm.scores
        assert found["n"] == len(scores), f"{name} has {len(scores)} runs, not {found['n']}"
        assert len(found["failed"]) == arm.failed.any(axis=1).sum(), f"The failures of {name}"
        same(found["iqm"], oracle.iqm(scores), f"The IQM of {name}")
        same(found["mean"], scores.mean(), f"The mean of {name}")
        same(found["median"], np.median(scores.mean(axis=0)), f"The median of {name}")

    def claims(self):
        """With the comparison that each has in stats.json."""
        found = self.stats["comparisons"]
        if stated := self.plan.get("hypotheses"):
            return [
                (claim, next(it for it in found if it["id"] == claim["id"])) for claim in stated
            ]
        constants = [name for name in self.rows if self.arm(name, self.metric).constant]
        pairs = {*map(frozenset, itertools.combinations(self.rows, 2))} - {frozenset(constants)}
        assert {frozenset([it["a"], it["b"]]) for it in found} == pairs
        return [({"arm": it["a"], "beats": it["b"]}, it) for it in found]

    def _weighted(self, claim, count=None):
        metric = claim.get("metric", self.metric)
        weights = oracle.weights(claim, self.levels)
        then = self._at_look(metric, count) if count else self
        then = then._on_tasks_of(claim)
        if (self.analysis | claim).get("score") == "area" and "faster_than" not in claim:
            return [(weights[name], then._area(name, metric, count, weights)) for name in weights]
        return [(weight, then.arm(name, metric, count)) for name, weight in weights.items()]

    def _at_look(self, metric, count):
        """A look's floor knows nothing of later seeds."""
        then, later = copy.deepcopy(self), set(map(str, self.plan["seeds"][count:]))
        for arm in then.rows.keys() - self.imported.keys():
            then.rows[arm] = {run: it for run, it in then.rows[arm].items() if run[0] not in later}
        for runs in then.rows.values():
            for (_, task), rows in runs.items():
                for row in filter(_failed, rows.values()):
                    row[metric] = then._floor(task, metric)
        return then

    def _evidence(self, claim, count=None):
        weighted = self._weighted(claim, count)
        arms = [arm for _, arm in weighted]
        names = oracle.weights(claim, self.levels)
        if self._is_entangled(names, count) or any(map(self._is_excluded, names)):
            found = oracle.withheld()
        elif "faster_than" in claim:
            own = self._on_tasks_of(claim)
            speeds = (own._steps_to(claim[key], claim, count) for key in ("arm", "faster_than"))
            found = oracle.on_speed(claim, arms, *zip(*speeds, strict=True))
        elif oracle.is_limit(claim):
            metric = claim.get("metric", self.metric)
            bounds = self._on_tasks_of(claim)._bounds(metric)
            found = oracle.on_limit(claim, arms[0], _sign(metric) * arms[0].scores, bounds)
        elif oracle.is_on_means(claim):
            found = oracle.on_means(claim, weighted)
        else:
            found = oracle.on_ranks(claim, *arms, self.analysis["improvement"])
        found.least = oracle.least_p(claim, arms)
        found.p = min(1, max(found.p, found.least))
        return found

    def _bounds(self, metric):
        given, sign = self.plan["environment"]["metrics"].get(metric, {}), _sign(metric)
        ends = given.get("worst", -sign * math.inf), given.get("best", sign * math.inf)
        scales = [self._scale(task, metric) for task in self.chosen]
        return [(end - low) / (high - low) for low, high in scales for end in ends]

    def _seeds_at(self, look):
        return look and look * self.plan["stages"]

    def _check_claim(self, claim, found):
        """At the look that its p-value is from."""
        evidence, alpha = (
            self._evidence(claim, self._seeds_at(found["p_look"])),
            self.analysis["alpha"],
        )
        if look := found["p_look"]:
            looks = math.ceil(len(self.plan["seeds"]) / self.plan["stages"])
            evidence.p = min(1, evidence.p * oracle.multiplier(look, looks))
        p = evidence.p if evidence.exact else max(evidence.p, found["p"])
        same(found["p"], p, f"The p-value of {claim}")
        if found["verdict"] not in ("inconclusive", "too_few_seeds"):
            assert found["verdict"] == evidence.verdict, f"{claim} is not {found['verdict']}"
            assert round(p, 9) <= round(found["p_adjusted"], 9) <= alpha, f"{claim} is too weak"
        self._check_effects(claim, found, self._seeds_at(found["look"]))

    def _check_family(self):
        """Holm's correction, the stages and the verdicts. With failed runs they may be stricter."""
        claims, found = zip(*self.claims(), strict=True)
        alpha, seeds, size = self.analysis["alpha"], self.plan["seeds"], self.plan.get("stages")
        failures = any(any(it["failed_runs"]) for it in found)
        if size and (failures or any("faster_than" in claim for claim in claims)):
            return
        if size:
            expected, taken = oracle.decide_in_stages(
                lambda index, count: self._evidence(claims[index], count),
                *(len(claims), len(seeds), size, alpha, "hypotheses" in self.plan),
            )
            assert [min(len(seeds), it["look"] * size) for it in found] == taken, "Other stages"
        else:
            family = list(map(self._evidence, claims))
            for claim, evidence, it in zip(claims, family, found, strict=True):
                evidence.p = it["p"]
                if "faster_than" in claim and not _interval_agrees(claim, evidence, it):
                    evidence.verdict = "inconclusive"
            expected = oracle.decide(family, alpha)
        for claim, it, (p, adjusted, verdict) in zip(claims, found, expected, strict=True):
            if any(it["failed_runs"]) and it["p_adjusted"] > adjusted:
                continue
            same([it["p"], it["p_adjusted"]], [p, adjusted], f"The p-values of {claim}")
            assert it["verdict"] == verdict, f"{claim} is {verdict}, not {it['verdict']}"

    def _check_failures_undone(self):
        """A failure never helps: an arm would have its claims if its failed runs had finished."""
        for (claim, found), name in itertools.product(self.claims(), self.levels):
            weight = oracle.weights(claim, self.levels).get(name, 0)
            if oracle.favours(found["verdict"], weight) and self.stats["arms"][name]["failed"]:
                whole = copy.deepcopy(self)
                for (seed, task), rows in whole.rows[name].items():
                    run = self.trained(name, task)
                    run.options.pop("fails", None)
                    for step, scores in run.curve(int(seed)).items():
                        rows[step] = {metric: str(value) for metric, value in scores.items()}
                evidence = whole._evidence(claim, self._seeds_at(found["p_look"]))
                kept = evidence.verdict == found["verdict"] and evidence.p <= self.analysis["alpha"]
                assert kept, f"{name} owes {claim} to its failures"

    def _check_effects(self, claim, found, count):
        weighted, sign = self._weighted(claim, count), _sign(claim.get("metric", self.metric))
        difference = sign * sum(weight * arm.scores.mean() for weight, arm in weighted)
        difference -= claim.get("at_most", claim.get("at_least", 0))
        same(found["mean_difference"], difference, f"The difference of means of {claim}")
        if "arm" in claim and not oracle.is_limit(claim):
            (_, a), (_, b) = weighted
            share = oracle.wins(a.ranked(), b.ranked()).mean()
            same(found["probability_of_improvement"], share, f"The improvement of {claim}")


def _interval_agrees(claim, evidence, found):
    low, high = (math.inf if end is None else end for end in found["step_ratio"]["ci"])
    share = claim["step_share"]
    return high <= share if evidence.verdict == "better" else low > max(1, share)


def _sign(metric):
    return -1 if metric == "cost" else 1


def _failed(row):
    return row.get("run_failed") == "1"
