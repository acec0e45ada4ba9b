import json
import shutil
from pathlib import Path

import pytest
import yaml

import rltrials
from rltrials.errors import UserError
from rltrials.study.loading import load_grid
from rltrials.study.protocol import differences, protocol
from rltrials.study.registration import amend, bind_results, binding_registration, register
from rltrials.study.study import Study

ROOT = Path(__file__).parents[2]

CHANGES = {
    "hypotheses.H1.by: 0.0 -> 1.0": {
        "hypotheses": [{"id": "H1", "arm": "fast", "beats": "slow", "by": 1}]
    },
    "hypotheses.H1: removed": {"hypotheses": []},
    "metric: return -> length": {"metric": "length"},
    "environment.id: CartPole-v1 -> Acrobot-v1": {"environment": {"id": "Acrobot-v1"}},
    "arms.slow.learner.gamma: 0.99 -> 0.9": {"learner": {"gamma": 0.9}},
    "arms.fast.learner.learning_rate: 0.01 -> 0.0003": {
        "arms": {"fast": {"learner": {"learning_rate": 3e-4}}}
    },
    "arms.third: added": {"arms": {"third": {}}},
    "baselines.random: removed": {"baselines": []},
    "seeds: [1, 2] -> [1]": {"seeds": [1]},
    "budget: 128 -> 127": {"budget": 127},
    "snapshots: 2 -> 4": {"snapshots": 4},
    "evaluation.seed: 42 -> 1": {"evaluation": {"seed": 1}},
    "analysis.alpha: 0.05 -> 0.1": {"analysis": {"alpha": 0.1}},
}


@pytest.fixture
def registered(lab):
    register(lab.plan_file, lab.grid())
    return lab


@pytest.mark.parametrize("difference", CHANGES)
def test_a_change_is_refused_until_it_is_amended(registered, difference):
    lab = registered
    lab.edit(**CHANGES[difference])
    with pytest.raises(UserError, match="differs from its registration") as refusal:
        binding_registration(lab.plan_file, lab.grid())
    assert difference in str(refusal.value)
    assert binding_registration(lab.plan_file, lab.grid(exploratory=True)) is None

    amend(lab.plan_file, lab.grid(), "a reason")
    (deviation,) = binding_registration(lab.plan_file, lab.grid()).deviations
    assert (deviation.why, deviation.results_existed) == ("a reason", False)
    lab.write()
    with pytest.raises(UserError, match="differs"):
        binding_registration(lab.plan_file, lab.grid())


def test_order_comments_defaults_and_the_machine_are_no_change(registered):
    lab = registered
    lab.edit(seeds=[2, 1], learner={"gamma": 0.99}, question="Reworded?")
    lab.plan_file.write_text("# A comment\n" + yaml.safe_dump(lab.plan, sort_keys=True))
    grid = lab.grid(device="cuda", rom="x.gb", only_seeds=1, resources={"train": {"threads": 4}})
    assert binding_registration(lab.plan_file, grid).deviations == []


def test_an_option_of_a_later_release_is_a_change_only_if_it_is_set(lab):
    older = protocol(lab.grid())
    del older["arms"]["slow"]["learner"]["ent_coef"], older["analysis"]
    assert differences(older, lab.grid()) == []
    changed = lab.grid(arms={"slow": {"learner": {"ent_coef": 0.1}}})
    assert [d.setting for d in differences(older, changed)] == ["arms.slow.learner.ent_coef"]


@pytest.mark.slow
def test_a_game_spec_is_frozen_with_the_plan(lab):
    games = Path(rltrials.__file__).parents[1] / "rltrials_studies/gameboy/games"
    spec = Path(shutil.copy(games / "lantern.yaml", lab.folder))
    shutil.copy(games / "lantern.gb", lab.folder)
    lab.write(environment={"kind": "gameboy", "game": str(spec)})
    lab.cli("register", "plan.yaml")
    spec.write_text(spec.read_text().replace("reward: 5", "reward: 50"))
    assert "environment.sources.game" in lab.run("-n", succeeds=False)


def test_results_that_already_exist_are_recorded(lab):
    lab.run_folder().mkdir(parents=True)
    (lab.run_folder() / "curve.jsonl").write_text('{"format": 1}\n{"step": 32, "return": 9}\n')
    assert register(lab.plan_file, lab.grid()).results_existed


def test_a_registration_cannot_be_redone_or_edited(registered):
    lab = registered
    with pytest.raises(UserError, match="already registered"):
        register(lab.plan_file, lab.grid())
    with pytest.raises(UserError, match="matches its registration"):
        amend(lab.plan_file, lab.grid(), "nothing changed")
    path = lab.folder / "tiny.registration.json"
    content = json.loads(path.read_text())
    content["protocol"]["budget"] = 64
    path.write_text(json.dumps(content))
    with pytest.raises(UserError, match="does not match its hash"):
        binding_registration(lab.plan_file, lab.grid(budget=64))


@pytest.mark.parametrize(
    "plan", [ROOT / "config.yaml", *sorted(ROOT.glob("studies/*.yaml"))], ids=lambda path: path.name
)
def test_bundled_plans_keep_to_their_registrations(plan, tmp_path):
    registration = binding_registration(*load_grid([plan], {"results": tmp_path}, plan))
    untuned = plan.stem.endswith("-gpu")
    assert (registration is None) == untuned


def test_a_release_that_alters_results_needs_an_amendment(registered, monkeypatch):
    monkeypatch.setattr(type(registered.grid().learner), "version", 1000)
    with pytest.raises(UserError, match=r"learner\.version: .* -> 1000"):
        binding_registration(registered.plan_file, registered.grid())


def test_a_deviation_cannot_be_taken_back_once_it_has_run(registered):
    lab, path = registered, registered.folder / "tiny.registration.json"
    original = path.read_text()
    amend(lab.plan_file, lab.grid(budget=64), "shorter")
    bind_results(lab.grid(), binding_registration(lab.plan_file, lab.grid(budget=64)))
    path.write_text(original)
    with pytest.raises(UserError, match="belong to a registration that this plan lacks"):
        binding_registration(lab.plan_file, lab.grid())


@pytest.mark.parametrize(("format", "threshold"), [(1, 0.75), (2, 0.5)])
def test_a_registration_keeps_the_threshold_of_its_release(lab, format, threshold):
    lab.edit(analysis={"improvement": threshold})
    registration = register(lab.plan_file, lab.grid())
    registration.model_copy(update={"format": format}).write(lab.folder / "tiny.registration.json")
    lab.write()
    study = lab.study()
    assert (study.registration_status, study.plan.analysis.improvement) == ("registered", threshold)
    assert Study.thaw(study.freeze()).protocol_key == study.protocol_key
