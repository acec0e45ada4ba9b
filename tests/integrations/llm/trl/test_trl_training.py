import json
import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import peft
import psutil
import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

from rltrials.api.text import Prompt
from rltrials.errors import Stopped, UserError
from rltrials.integrations.llm import loading
from rltrials.integrations.llm.trl import data
from rltrials.integrations.llm.trl.ranks import Assignment
from rltrials.integrations.llm.trl.trainer import build_trainer
from rltrials.jobs.evaluate import evaluate
from rltrials.jobs.stopping import StopRequest
from rltrials.jobs.train import prepare, train
from rltrials.report.cards import ModelCards
from rltrials.storage.attempts import read_attempts
from rltrials.storage.curves import read_curve

pytestmark = pytest.mark.slow


def runs(study):
    for key in study.grid.recipes():
        prepare(study, key)
    return study.grid.runs.values()


def adapter(run):
    return load_file(run.snapshot(run.arm.steps) / "adapter_model.safetensors")


def evaluated(study, run):
    evaluate(study, run.name, 1, 0)
    return json.loads(study.grid.evaluation_file(run).read_text())["evaluations"]


def answers(study, run):
    return {episode["details"]["answer"] for episode in evaluated(study, run)[-1]["episodes"]}


def test_two_processes_that_are_killed_midway_resume_and_are_evaluated(write, lab):
    options = {"per_device_train_batch_size": 4, "num_generations": 4}
    study = write({"a": {"processes": 2, "options": options}})
    (run,) = runs(study)
    (lab.folder / "hold").touch()
    words = ["-m", "rltrials.jobs", study.freeze(), "train", run.name, "2", "0"]
    with subprocess.Popen([sys.executable, *words], cwd=lab.folder) as job:
        try:
            while not (lab.folder / "waiting").exists():
                assert job.poll() is None
                time.sleep(0.1)
            tree = psutil.Process(job.pid).children(recursive=True)
        finally:
            job.kill()
    alive = psutil.wait_procs(tree, timeout=60)[1]
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    (lab.folder / "hold").unlink()
    assert run.paths.checkpoint(6).exists()
    train(study, run.name, 2, 0)

    asked = [
        [line.split() for line in Path(os.environ["ASKED"], str(rank)).read_text().splitlines()]
        for rank in (0, 1)
    ]
    assert len({line[0] for lines in asked for line in lines}) == 4
    assert [int(line[1]) for line in asked[0]] == [0, 1, 2, 3, 3, 4, 5]
    assert asked[0][3][2:] == asked[0][4][2:]  # The same prompt, and the same sampled answers.
    rows = [{line[1]: line[2] for line in lines}.values() for lines in asked]
    order = [row for pair in zip(*rows, strict=True) for row in pair]
    assert sorted(order[:5]) == sorted(order[5:10]) == list("01234")
    curve = read_curve(run.paths.curve)
    assert [row["step"] for row in curve] == [2, 4, 6, 8, 10, 12]
    assert all(row["reward"] == row["reward_letters"] and row["gradient_norm"] for row in curve)
    killed, done = (attempt for attempt in read_attempts(study.paths) if attempt.job == "train")
    assert (killed.status, done.status, done.first_step, done.steps) == ("killed", "done", 6, 6)
    assert done.cpu_seconds > 1  # The job itself computes nothing.
    files = sorted(file.name for file in run.snapshot(12).iterdir())
    assert files == ["adapter_config.json", "adapter_model.safetensors"]
    entries = evaluated(study, run)
    assert [(entry["step"], len(entry["episodes"])) for entry in entries] == [(6, 3), (12, 3)]


def test_sft_then_our_grpo_then_rloo_hand_on_one_adapter(write, lab, rank_in_a_thread):
    still = {"learning_rate": 0, "temperature": 3}
    arms = {
        "sft": {"trainer": "sft", "options": {"per_device_train_batch_size": 1}},
        "ours": {"kind": "grpo", "kl_coef": 0.1, **still},
        "rloo": {"trainer": "rloo", **still},
    }
    chain = {
        "ours": {"start_from": "sft", "budget": 2},
        "rloo": {"start_from": "ours", "budget": 4},
    }
    write(arms, snapshots=1, budget=16)
    lab.edit(arms=chain)
    study = lab.study()
    sft, *later = runs(study)
    for run in (sft, *later):
        train(study, run.name, 1, 0)
    assert answers(study, sft) == answers(study, later[-1]) == {"aaa"}
    for run in later:
        torch.testing.assert_close(adapter(run), adapter(sft), rtol=0, atol=0)
        # The reference is the policy that the run started from, and not the untrained model.
        assert max(abs(row["kl"]) for row in read_curve(run.paths.curve)) < 1e-4


def test_all_weights_are_trained_evaluated_exported_and_started_from(
    write, lab, tmp_path, rank_in_a_thread
):
    sft = {"trainer": "sft", "learning_rate": 3e-3, "options": {"per_device_train_batch_size": 1}}
    write({"sft": sft, "grpo": {"options": {"beta": 0.1}}}, snapshots=1, budget=16)
    lab.edit(learner={"lora": False}, arms={"grpo": {"start_from": "sft"}})
    study = lab.study()
    (sft, grpo), site = runs(study), study.site()
    train(study, sft.name, 1, 0)
    assert answers(study, sft) == {"aaa"}
    assert "It is a full fine-tune of" in ModelCards(study).card(sft)
    learner, environment, snapshot = sft.arm.learner, sft.arm.environment, sft.snapshot(16)
    learner.export(environment, site, snapshot, tmp_path / "export", merged=False)
    exported = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "export").state_dict()
    job = Assignment(grpo.arm.learner, environment, site, 1, 16, tmp_path, snapshot, None, False)
    trainer = build_trainer(job)
    for model in (trainer.model, trainer.ref_model):
        torch.testing.assert_close(model.state_dict(), exported, rtol=0, atol=0)


ONE_BY_ONE = {"per_device_train_batch_size": 1}


def test_dpo_comes_to_prefer_the_chosen_answer(write, lab, rank_in_a_thread):
    columns = {"chosen": "completion", "rejected": "other"}
    dpo = {"trainer": "dpo", "options": ONE_BY_ONE | {"gradient_accumulation_steps": 2}}
    study = write({"dpo": dpo}, environment={"columns": columns}, snapshots=1)
    (run,) = runs(study)
    train(study, run.name, 1, 0)
    curve = read_curve(run.paths.curve)
    assert [row["step"] for row in curve] == [2, 4, 6, 8, 10, 12]
    assert curve[0]["preference_loss"] == pytest.approx(math.log(2), abs=1e-4)
    model, chat = loading.load(run.arm.learner, study.site(), run.snapshot(12))

    def margin():
        rows = [data.labelled(chat, Prompt("Say 7."), it) for it in ("123", "aaa")]
        worse, better = (model(**{k: torch.tensor([v]) for k, v in it.items()}) for it in rows)
        return worse.loss - better.loss

    with model.disable_adapter():
        before = margin()
    assert margin() > before + 1


def test_a_student_learns_from_its_teacher_and_nothing_from_itself(
    write, lab, model_folder, rank_in_a_thread
):
    teacher = transformers.AutoModelForCausalLM.from_pretrained(model_folder())
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder())
    with torch.no_grad():  # It always writes z.
        teacher.model.embed_tokens.weight[:, 0] = 50
        teacher.lm_head.weight[tokenizer.encode("z")[0], 0] = 1
    for name in ("teacher", "foreign"):
        teacher.save_pretrained(lab.folder / name)
        tokenizer.save_pretrained(lab.folder / name)
        tokenizer.add_tokens("<new>")
    arms = {
        name: {"trainer": "distillation", "teacher": str(lab.folder / folder), "options": options}
        for name, folder, options in [
            ("taught", "teacher", {"per_device_train_batch_size": 2, "beta": 0.0}),
            ("alone", model_folder(), {"per_device_train_batch_size": 16}),
            ("foreign", "foreign", {}),
        ]
    }
    study = write(arms, snapshots=1, budget=48)
    by_arm = {run.arm.name: run for run in runs(study)}
    for name in ("taught", "alone"):
        train(study, by_arm[name].name, 1, 0)
    assert answers(study, by_arm["taught"]) == {"zzzz"}
    assert read_curve(by_arm["alone"].paths.curve)[0]["distillation_loss"] < 1e-5
    with pytest.raises(UserError, match="another vocabulary"):
        train(study, by_arm["foreign"].name, 1, 0)


def test_both_engines_go_on_with_an_existing_adapter_and_base_has_it(write, lab, rank_in_a_thread):
    sft = {"trainer": "sft", "lora_rank": 4, "options": ONE_BY_ONE}
    study = write({"sft": sft}, snapshots=1, budget=16)
    (first,) = runs(study)
    train(study, first.name, 1, 0)
    folder = shutil.copytree(first.snapshot(16), lab.folder / "published")
    arms = {"ours": {"kind": "grpo"}, "theirs": {"options": {"beta": 0.1}}}
    learner = {"adapter": str(folder), "learning_rate": 0, "temperature": 3}
    study = write(arms, learner=learner, baselines=["base"], snapshots=1, budget=2)
    for run in runs(study):
        if run.arm.trained:
            train(study, run.name, 1, 0)
            torch.testing.assert_close(adapter(run), adapter(first), rtol=0, atol=0)
            assert abs(read_curve(run.paths.curve)[0]["kl"]) < 1e-4
        assert answers(study, run) == {"aaa"}
    assert len(study.grid.runs) == 3


def test_lora_follows_a_full_fine_tune_under_both_engines(write, lab, tmp_path, rank_in_a_thread):
    full = {"trainer": "sft", "lora": False, "learning_rate": 3e-3, "options": ONE_BY_ONE}
    gentle = {"learning_rate": 1e-4, "temperature": 3}
    write({"full": full, "ours": {"kind": "grpo", **gentle}, "theirs": gentle}, snapshots=1)
    chain = {"ours": ("full", 2), "theirs": ("ours", 2)}
    lab.edit(budget=16, arms={k: {"start_from": a, "budget": n} for k, (a, n) in chain.items()})
    study = lab.study()
    full, *later = runs(study)
    for run in (full, *later):
        train(study, run.name, 1, 0)
    for run in later:
        assert answers(study, run) == {"aaa"}
        snapshot, folder = run.snapshot(2), tmp_path / run.arm.name
        run.arm.learner.export(run.arm.environment, study.site(), snapshot, folder, merged=False)
        load = transformers.AutoModelForCausalLM.from_pretrained
        expected = peft.PeftModel.from_pretrained(load(full.snapshot(16)), snapshot)
        exported = load(folder).state_dict()
        torch.testing.assert_close(exported, expected.merge_and_unload().state_dict())
        assert "PeftModel" not in ModelCards(study).card(run)
    assert any(it.any() for name, it in adapter(later[0]).items() if "lora_B" in name)
    lab.edit(arms={"ours": {"learner": {"quantization": "nf4"}}})
    with pytest.raises(UserError, match="puts a new adapter on them as they are"):
        lab.study()


def test_a_warm_run_with_a_reference_adapter_resumes_to_the_same_weights(
    write, lab, rank_in_a_thread, monkeypatch
):
    write({"first": {"kind": "grpo"}, "rloo": {"trainer": "rloo"}}, snapshots=1, budget=8)
    lab.edit(arms={"first": {"budget": 1}, "rloo": {"start_from": "first"}})
    whole, broken = lab.study(), lab.study(results=lab.folder / "again")
    for study in (whole, broken):
        first, warm = runs(study)
        train(study, first.name, 1, 0)
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(StopRequest, "reason", lambda _: "interrupted")
        train(broken, warm.name, 1, 0)
    assert warm.paths.checkpoint(4).exists()
    for study in (whole, broken):
        train(study, warm.name, 1, 0)
    torch.testing.assert_close(adapter(warm), adapter(whole.grid.runs[warm.name]), rtol=0, atol=0)


def trainer_of(study, folder, warm_start=None):
    *_, run = runs(study)
    arm = run.arm
    job = Assignment(
        arm.learner, arm.environment, study.site(), 1, 2, folder, warm_start, None, False
    )
    return build_trainer(job)


def test_both_engines_show_and_score_the_text_of_evaluation(
    write, lab, model_folder, rank_in_a_thread
):
    """The model has a start token and no chat template, and writes only a special token."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder())
    tokenizer.add_special_tokens({"additional_special_tokens": ["<think>"], "bos_token": "<stop>"})
    start = tokenizers.processors.TemplateProcessing("<stop> $A", special_tokens=[("<stop>", 1)])
    tokenizer.backend_tokenizer.post_processor, tokenizer.chat_template = start, None
    model = transformers.AutoModelForCausalLM.from_pretrained(model_folder())
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    with torch.no_grad():
        model.model.embed_tokens.weight[:, 0] = 50
        model.lm_head.weight[-1, 0] = 20
    for part in (model, tokenizer):
        part.save_pretrained(lab.folder / "model")
    (lab.folder / "own.py").write_text(
        "def thinks(completions, **_): return [it.count('<think>') for it in completions]"
    )
    study = write(
        {"ours": {"kind": "grpo"}, "theirs": {}},
        environment={"rewards": ["own:thinks"]},
        learner={"model": str(lab.folder / "model"), "learning_rate": 0},
        budget=1,
    )
    for run in runs(study):
        train(study, run.name, 1, 0)
        assert read_curve(run.paths.curve)[0]["reward"] == 4
        assert evaluated(study, run)[0]["scores"]["thinks"] == 4
    trainer = trainer_of(study, lab.folder)
    assert trainer.processing_class.encode(trainer.train_dataset[0]["prompt"]).count(1) == 1


def test_the_adapter_of_a_quantised_model_stays_in_32_bits(write, lab, rank_in_a_thread):
    study = write({"a": {"precision": "bf16", "quantization": "nf4"}})
    trainer_of(study, lab.folder).save_model(folder := lab.folder / "adapter")
    file = folder / "adapter_model.safetensors"
    assert {weight.dtype for weight in load_file(file).values()} == {torch.float32}
    finer = 1 + 2**-12
    save_file({name: torch.full_like(it, finer) for name, it in load_file(file).items()}, file)
    weights = [
        it for it in trainer_of(study, lab.folder, folder).model.parameters() if it.requires_grad
    ]
    assert weights and all(it.dtype == torch.float32 and (it == finer).all() for it in weights)


def test_weights_in_4_bits_are_stored_as_floats_for_fsdp_to_shard(write, lab, rank_in_a_thread):
    (lab.folder / "fsdp.yaml").write_text("distributed_type: FSDP")
    found = {}
    for file in (None, "fsdp.yaml"):
        study = write({"a": {"precision": "bf16", "quantization": "nf4", "accelerate": file}})
        weight = trainer_of(study, lab.folder).model.get_decoder().layers[0].mlp.up_proj.weight
        found[weight.dtype] = weight.data.view(torch.uint8).flatten()
    assert found[torch.uint8].equal(found[torch.bfloat16])


def test_a_fault_in_a_rank_is_told_with_its_file_and_line(write):
    study = write({"a": {}}, environment={"rewards": ["rewards:fragile"]})
    (run,) = runs(study)
    with pytest.raises(UserError, match=r"fragile failed at .*rewards.py, line \d+: ZeroDivision"):
        train(study, run.name, 1, 0)


def test_our_grpo_measures_its_kl_from_where_it_started(train, tmp_path):
    def pay(answers):
        return float(sum(map(str.isalpha, answers[0])))

    source, warm = (train(pay, kl_coef=0.01)[0] for _ in range(2))
    before = [source.update()["kl"] for _ in range(3)]
    source.snapshot(tmp_path)
    warm.warm_start(tmp_path)
    first, second = (warm.update()["kl"] for _ in range(2))
    assert first < 1e-6 and min(second, before[-1]) > 1e-3
