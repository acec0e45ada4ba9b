"""Models and adapters that are evaluated as they are, by our sampler and by a server."""

import sys
from pathlib import Path

import psutil
import pytest

from rltrials.api.component import Site
from rltrials.errors import UserError
from rltrials.integrations.llm.pretrained import Pretrained
from rltrials.jobs.devices import LOCAL_GPUS
from rltrials.storage.runs import EvaluationRecord
from rltrials.workflow.preflight import check_components

SCRIPT = """
import shutil, sys
assert sys.argv[1].startswith("/") and open(sys.argv[1] + "/config.json")
shutil.copytree(sys.argv[2], "out/final")
"""


@pytest.fixture(scope="module")
def adapter(model_folder, tmp_path_factory):
    import peft
    import torch
    import transformers

    torch.manual_seed(1)
    model = transformers.AutoModelForCausalLM.from_pretrained(str(model_folder()))
    config = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False, lora_alpha=16)
    peft.get_peft_model(model, config).save_pretrained(folder := tmp_path_factory.mktemp("adapter"))
    return folder


@pytest.fixture
def models(quiz, model_folder, adapter):
    quiz.plan |= {
        "learner": {"kind": "pretrained", "model": str(model_folder()), "max_new_tokens": 5},
        "arms": {"plain": {}, "tuned": {"learner": {"model": str(adapter)}}},
        "evaluation": {"episodes": 8},
        "metric": "letters",
    }
    quiz.edit()
    return quiz


def answers(study):
    return {
        run.arm.name: [
            episode.details["answer"]
            for episode in EvaluationRecord.read(study.grid.evaluation_file(run))
            .evaluations[-1]
            .episodes
        ]
        for run in study.grid.runs.values()
    }


@pytest.mark.slow
def test_a_real_server_gives_the_greedy_answers_of_our_sampler(models, finish):
    ours = answers(study := finish(models))
    (verdict,) = study.stats().comparisons
    assert ours["plain"] != ours["tuned"] and verdict.tested
    serve = "transformers serve {model} --host 127.0.0.1 --port {port}"
    models.edit(evaluation={"serve": serve})
    check_components(models.study())
    study = finish(models)
    assert answers(study) == ours
    assert study.stats().comparisons == [verdict]
    assert not [it for it in psutil.Process().children(recursive=True) if "serve" in it.cmdline()]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "shape",
    [
        {"target_modules": ["lm_head"]},
        {"target_modules": ["embed_tokens"]},
        {"target_modules": ["embed_tokens"], "ensure_weight_tying": True},
        {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]},
    ],
)
def test_a_server_gets_the_model_of_an_adapter_on_tied_weights(model_folder, tmp_path, shape):
    import peft
    import torch
    from transformers import AutoModelForCausalLM

    from rltrials.integrations.llm.server.serving import _write_model

    base, site = str(model_folder(tie_word_embeddings=True)), Site(tmp_path / "inputs")
    config = peft.LoraConfig(init_lora_weights=False, **shape)
    tuned = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)
    tuned.save_pretrained(tmp_path / "adapter")
    (settings := Pretrained(model=base)).pretrained.build(site)
    _write_model(settings, site, tmp_path / "adapter", tmp_path / "served")
    served = AutoModelForCausalLM.from_pretrained(tmp_path / "served")
    tokens = torch.tensor([[5, 6, 7, 8]])
    torch.testing.assert_close(served(tokens).logits, tuned(tokens).logits, atol=1e-3, rtol=1e-3)
    assert not served.config.tie_word_embeddings  # By which a server would drop the head.


def test_another_prompt_is_an_arm(models, finish):
    models.plan["arms"]["tuned"] = {"environment": {"system_prompt": "Think first."}}
    models.edit()
    check_components(models.study())
    study = finish(models)
    assert answers(study)["plain"] != answers(study)["tuned"]
    assert study.stats().comparisons[0].tested


def test_a_server_has_the_gpus_of_its_job_and_ends_however_that_does(models, finish, monkeypatch):
    pids = models.folder.parent / "pids"
    serve = f"{sys.executable} {Path(__file__).with_name('adder.py')} {{port}} {pids} {{model}}"
    models.edit(evaluation={"serve": serve})
    monkeypatch.delenv(LOCAL_GPUS, raising=False)  # As on a cluster.
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")  # The job holds none, so it hides this one.
    monkeypatch.setenv("ADDER_OVERRIDES", '{"temperature": 1}')
    with pytest.raises(UserError, match="samples at temperature 0"):
        finish(models)
    monkeypatch.delenv("ADDER_OVERRIDES")
    assert finish(models).stats().arms["tuned"].metrics["correct"].mean == 1
    started = [line.split() for line in pids.read_text().splitlines()]
    assert [(psutil.pid_exists(int(pid)), gpus) for pid, gpus in started] == [(False, "none")] * 3
    models.edit(evaluation={"serve": "false {model} {port}"})
    with pytest.raises(UserError, match="ended with status 1"):
        finish(models)
    models.plan["arms"].pop("tuned")
    models.edit(learner={"chat_options": {"enable_thinkin": False}})
    with pytest.raises(UserError, match="has no option 'enable_thinkin'"):
        finish(models)


def test_an_edit_of_the_script_that_serves_has_all_asked_again(models, finish):
    script = models.folder / "start.py"
    script.write_text(Path(__file__).with_name("adder.py").read_text())
    serve = f"{sys.executable} {{plan}}/start.py {{port}} pids.log {{model}}"
    models.plan["arms"].pop("tuned")
    models.edit(evaluation={"serve": serve})
    assert set(answers(finish(models))["plain"]) != {"0"}
    assert all(map(Path.exists, map(models.grid().evaluation_file, models.grid().runs.values())))
    script.write_text(script.read_text().replace("else 1000", "else 0"))
    assert set(answers(finish(models))["plain"]) == {"0"}


def test_a_saved_model_of_a_script_is_evaluated_like_ours(models, adapter, finish, write_up):
    (models.folder / "tune.py").write_text(SCRIPT)
    run = f"{sys.executable} {{plan}}/tune.py {{model}} {adapter} {{seed}} {{budget}}"
    models.plan["arms"].pop("plain")
    models.edit(
        arms={"script": {"learner": {"kind": "llm_command", "run": run, "saves": "final"}}},
        environment={"train": "tune.jsonl"},
        evaluation={"samples": 2, "pass_at": 2},
        baselines=["base"],
        seeds=[1, 2],
        budget=1,
    )
    (models.folder / "tune.jsonl").write_text('{"question": "One?", "answer": "#### 1"}\n')
    check_components(models.study())
    with pytest.raises(UserError, match=r"hold one are: out/final"):
        finish(models)
    trained = {run.name for run in models.grid().runs.values() if run.arm.trained}
    models.edit(arms={"script": {"learner": {"saves": "out/final"}}})
    write_up(study := finish(models))
    assert trained < study.grid.runs.keys()
    given, stats = answers(study), study.stats()
    assert given["script"] == given["tuned"] != given["base"]
    assert all("letters_pass_at_2" in arm.metrics for arm in stats.arms.values())
    assert "tuned is one fixed model" in stats.comparisons[0].sentence
