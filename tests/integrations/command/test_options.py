"""Options reach a script as the plan has them, by the account of the libraries themselves."""

import json
import subprocess

import pytest

from rltrials.errors import UserError
from rltrials.plan.kinds import build_learner
from rltrials.workflow.preflight import advice, check_components

SCORES = {"files": "eval.csv", "key": "score", "final": "last"}
TEXTS = [
    *("plain", "a b", "a,b", "it's", 'say "so"', "a=b", "[1]", "x|y", "naïve", "CartPole-v1"),
    *("true", "null", "(a)", "1e-3", "007", "inf", "1.2.3", "a:b", "back\\slash\\", "a\\'b", ""),
]
TYPED = {
    **{"on": True, "off": False, "count": -3, "rate": 1e-5, "low": -1e-5, "large": 1e20},
    **{"sizes": [64, 32], "names": ["a b", "c,d", 'e"f'], "empty": []},
    **{f"text{index}": text for index, text in enumerate(TEXTS)},
}
NESTED = {"nothing": None, "rows": [[1, None], [{"a": True, "b": "c d"}]], "dash": "-x"}
# Each script starts from defaults that are all wrong.
PRELUDE = f"""
import json
given = {TYPED!r}
wrong = {{
    k: not v if isinstance(v, bool) else v[:1] + ["z" if k == "names" else 7]
    if isinstance(v, list) else v + type(v)(1) * 10**9 if k[:4] != "text" else "unset"
    for k, v in given.items()
}}
"""
SCRIPTS = {
    "hydra": """
import hydra, omegaconf
defaults = wrong | dict.fromkeys(["nothing", "rows", "dash"], 1)
hydra.core.config_store.ConfigStore.instance().store("config", {"algo": defaults})
@hydra.main(config_name="config", version_base=None)
def main(config):
    print(json.dumps(omegaconf.OmegaConf.to_container(config.algo, resolve=True)))
main()
""",
    "gin": """
import argparse, gin
parser = argparse.ArgumentParser()
parser.add_argument("--gin_bindings", action="append", default=[])
parser.add_argument("--config")
arguments, more = parser.parse_known_args()
@gin.configurable
def algo(**settings):
    print(json.dumps(settings))
gin.parse_config(["ANSWER = 42", *arguments.gin_bindings, *more])
algo()
""",
    "tyro": """
import dataclasses, tyro
types = {k: list[type(v[0])] if isinstance(v, list) else type(v) for k, v in wrong.items()}
fields = [(k, types[k], dataclasses.field(default_factory=lambda k=k: wrong[k])) for k in wrong]
Algo = dataclasses.make_dataclass("Algo", [*fields, ("nothing", float | None, 1.0)])
def main(algo: Algo):
    print(json.dumps(dataclasses.asdict(algo)))
tyro.cli(main)
""",
    "absl": """
from absl import app, flags
kinds = {bool: "bool", int: "integer", float: "float", str: "string", list: "list"}
for key, value in wrong.items():
    getattr(flags, f"DEFINE_{kinds[type(value)]}")(f"algo.{key}", value, "")
def main(_):
    found = {key: flags.FLAGS[f"algo.{key}"].value for key in wrong}
    print(json.dumps(found | {"sizes": list(map(int, found["sizes"]))}))
app.run(main)
""",
    "argparse": """
import argparse
parser = argparse.ArgumentParser()
for key, value in wrong.items():
    how = {"type": type(value)}
    how = {"type": type(value[0]), "nargs": "*"} if isinstance(value, list) else how
    how = {"action": argparse.BooleanOptionalAction} if isinstance(value, bool) else how
    parser.add_argument(f"--algo.{key}", dest=key, default=value, **how)
print(json.dumps(vars(parser.parse_args())))
""",
}


def line(form, options, run="train", **values):
    block = {"kind": "command", "run": run, "scores": SCORES, "option_format": form}
    return build_learner(block, {"options": options}, "learner").line(seed=3, **values)[1:]


def received(libraries, folder, library, words):
    (folder / "train.py").write_text(PRELUDE + SCRIPTS[library])
    command = [libraries / "bin/python", "train.py", *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert not done.returncode, done.stderr
    return json.dumps(json.loads(done.stdout), sort_keys=True)  # As text, so that 1 is not true.


@pytest.mark.parametrize(
    ("library", "form", "run", "more"),
    [
        ("hydra", "{key}={value}", "train", NESTED),
        ("gin", "--gin_bindings={key}={value}", "train", NESTED),
        ("gin", "--gin_bindings '{key} = {value}'", "train", NESTED),
        ("gin", "{key}={value}", "train --config=ppo.gin", NESTED),
        ("gin", "{key}={value!r}", "train", NESTED),
        ("tyro", "tyro", "train", {"nothing": None}),
        ("absl", "--{key}={value}", "train", {}),
        ("argparse", "--[no-]{key} {value}", "train", {}),
    ],
)
def test_a_library_reads_what_the_plan_says(libraries, tmp_path, library, form, run, more):
    options = TYPED | more
    words = line(form, {"algo": options}, run)
    assert received(libraries, tmp_path, library, words) == json.dumps(options, sort_keys=True)


def test_placeholders_are_filled_before_quoting_and_references_are_kept(libraries, tmp_path):
    options = {"algo.count": "{seed}", "algo.text0": "{plan}/x", "algo.text1": "${extra}"}
    options |= {"+extra": "{task}", "--config-name": "config"}
    words = line("hydra", options, plan="/my lab's", task="2048")
    found = json.loads(received(libraries, tmp_path, "hydra", words))
    assert [found[key] for key in ("count", "text0", "text1")] == [3, "/my lab's/x", "2048"]
    words = line("--gin_bindings={key}={value}", {"algo.count": "%ANSWER", "algo.share": "%5"})
    assert json.loads(received(libraries, tmp_path, "gin", words)) == {"count": 42, "share": "%5"}


@pytest.mark.parametrize(
    ("form", "options", "message"),
    [
        ("gin", {}, "--gin_bindings={key}={value}"),
        ("{value}={key}", {}, "{key} and then {value}"),
        ("{key}={value} {seed}", {}, "{key} and then {value}"),
        ("--[no-]{key}={value}", {}, "flags that take no value"),
        ("'{key}={value}", {}, "quotation"),
        ("hydra", {"a.b": 1, "a": {"b": 2}}, "a.b is set twice"),
        ("argparse", {"layers": [{"units": 3}]}, "Quote a mapping"),
    ],
)
def test_what_cannot_be_written_is_refused(form, options, message):
    with pytest.raises(UserError, match=message):
        line(form, options)


@pytest.fixture
def adder(new_lab):
    """A script that takes only KEY=VALUE, and scores the sum of its numbers but the steps."""
    lab = new_lab()
    (lab.folder / "train.py").write_text(
        "import sys\n"
        "given = dict(word.split('=') for word in sys.argv[1:])\n"
        "steps = given.pop('steps')\n"
        "score = sum(int(it) for it in given.values() if it.isdigit())\n"
        "score += len(given.get('algo', ''))\n"
        "open('eval.csv', 'w').write(f'step,score\\n{steps},{score}\\n')\n"
    )
    run = "python -S {plan}/train.py seed={seed} steps={budget}"
    lab.plan = {"study": "tiny", "learner": {"kind": "command", "run": run, "scores": SCORES}}
    lab.edit(seeds=[1], budget=100)
    return lab


def levels(key, **settings):
    return {name: {"learner": {key: setting}} for name, setting in settings.items()}


def test_factors_are_crossed_by_following_the_advice(adder, finish):
    rate = levels("arguments", low=["lr=10"], high=["lr=20"])
    adder.edit(factors={"rate": rate, "net": levels("arguments", small=["d=1"], big=["d=2"])})
    with pytest.raises(UserError, match=r'options: {lr: 0.1}.*option_format: "{key}={value}"'):
        adder.grid()
    del adder.plan["factors"]
    rate = levels("options", low={"lr": 10}, high={"lr": 20})
    net = levels("options", small={"depth": 100}, big={"depth": 200})
    adder.edit(factors={"rate": rate, "net": net})
    assert "option_format" in "".join(advice(adder.study()))
    with pytest.raises(UserError, match=r"exited with status 1.*option_format"):
        finish(adder)
    adder.edit(learner={"option_format": "{key}={value}"})
    assert [arm.iqm for arm in finish(adder).stats().arms.values()] == [111, 211, 121, 221]


def test_tuning_within_a_config_group_keeps_the_group(adder, finish):
    adder.edit(learner={"option_format": "hydra", "options": {"algo": {"lr": 5, "depth": 100}}})
    adder.edit(arms=levels("options", a={"algo": "ppo"}, b={"algo": "dreamer", "algo.depth": 200}))
    space = {"options.algo.lr": {"low": 10, "high": 11, "integer": True}}
    adder.edit(tuning={"trials": 1, "budget": 10, "space": space})
    a, b = (arm.iqm for arm in finish(adder).stats().arms.values())
    assert a in (114, 115) and b in (218, 219)


def test_false_differs_from_the_default_only_where_it_is_passed(adder):
    adder.edit(arms=levels("options", a={}, b={"normalize": False}))
    with pytest.raises(UserError, match="would do the very same"):
        check_components(adder.study())
    adder.edit(learner={"option_format": "hydra"})
    check_components(adder.study())


@pytest.mark.parametrize(("form", "false"), [("absl", False), ("argparse", "False")])
def test_false_is_refused_where_argparse_would_read_it_as_true(adder, form, false):
    (adder.folder / "train.py").write_text("parser.add_argument('--anneal', type=bool)")
    adder.edit(learner={"option_format": form}, arms=levels("options", a={"anneal": false}))
    with pytest.raises(UserError, match="any text is true"):
        check_components(adder.study())
    adder.edit(arms=levels("options", a={"anneal": ""}))
    check_components(adder.study())


def test_off_is_refused_for_a_switch_of_hydras_and_stays_text_elsewhere(adder):
    (adder.folder / "config.yaml").write_text("explore:\n  anneal: true\n  mode: online\n")
    adder.edit(learner={"option_format": "hydra", "options": {"explore.mode": "off"}})
    adder.edit(arms={"a": {}})
    check_components(adder.study())
    adder.edit(learner={"options": {"explore.anneal": "off"}})
    with pytest.raises(UserError, match="counts as true"):
        check_components(adder.study())


def test_gin_gets_none_and_tuples_as_python_writes_them(libraries, tmp_path):
    words = line("--gin_bindings={key}={value}", {"algo": {"clip": "None", "sizes": "(64, 32)"}})
    found = json.loads(received(libraries, tmp_path, "gin", words))
    assert found == {"clip": None, "sizes": [64, 32]}


def test_a_secret_is_refused_under_a_nested_key(adder):
    options = {"wandb": {"api_key": "hunter2Zq8xLm41Vt7Kp"}}
    adder.edit(learner={"option_format": "hydra"}, arms=levels("options", a=options))
    with pytest.raises(UserError, match=r"(?i)secret"):
        check_components(adder.study())
