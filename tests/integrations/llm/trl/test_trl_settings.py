import asyncio
import inspect
import itertools
import json
import math
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
import tokenizers
import transformers
import yaml
from trl.generation import vllm_generation

from rltrials.errors import UserError
from rltrials.integrations.dataset.rewards import Reward
from rltrials.integrations.dataset.rows import read_table
from rltrials.integrations.dataset.settings import Data
from rltrials.integrations.llm.chat import Chat
from rltrials.integrations.llm.trl import data, launch
from rltrials.integrations.llm.trl.factory import TRL
from rltrials.integrations.llm.trl.ranks import Assignment
from rltrials.integrations.llm.trl.trainer import ServerSeeds, add_no_tokens, seeded_engine
from rltrials.integrations.llm.trl.training import curve_row
from rltrials.workflow.preflight import advice, check_components

ROOT = Path(__file__).parents[4]
GPUS = {"resources": {"train": {"gpu": 2}}}


def learner_of(study):
    return study.grid.arms["a"].learner


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"betta": 0.1}}, "GRPOConfig has no option 'betta'. Did you mean 'beta'"),
        ({"trainer": "sft", "options": {"beta": 0.1}}, "SFTConfig has no option 'beta'"),
        ({"options": {"use_vllm": "perhaps"}}, "use_vllm: TRL takes true or false"),
        ({"options": {"lr_scheduler_type": "wavy"}}, "TRL refuses them. wavy is not"),
        ({"top_p": 0.9, "options": {"use_vllm": True}}, "TRL refuses them. .* need `top_k > 0`"),
        ({"options": {"max_steps": 5}}, "Use the plan's `budget`"),
        ({"options": {"report_to": "wandb"}}, "Use the plan's `tracking`"),
        ({"options": {"num_iterations": 0}}, "whole number above 0"),
        ({"group_size": 3}, "8 answers .* no multiple of num_generations"),
        ({"options": {"bf16": True}}, "bf16 contradicts `precision: fp32`"),
        ({"model": "https://huggingface.co/some/model"}, "not the address of a page"),
        ({"kind": "grpo", "model": "http://localhost:8000/v1"}, "not the address of a page"),
        ({"trainer": "dpo"}, "no column 'chosen' with answers for dpo"),
        ({"trainer": "distillation"}, "needs a `teacher`"),
        ({"trainer": "distillation", "teacher": "./nowhere"}, "nowhere does not exist"),
        ({"teacher": "some/model"}, "has no teacher"),
        ({"adapter": "some/adapter", "lora": False}, "Merge the `adapter`"),
        ({"adapter": "some/adapter", "lora_rank": 4}, "`adapter` has its own shape"),
        ({"constrain": True}, "cannot hold an answer"),
        ({"lora": False, "quantization": "nf4"}, "4 bits cannot be trained"),
        ({"accelerate": "nowhere.yaml"}, "there is no file nowhere.yaml"),
        ({"trainer": "sft", "completion_column": "completions"}, "Did you mean 'completion'"),
    ],
)
def test_bad_settings_are_refused_before_any_job(write, settings, message):
    variables = dict(os.environ)
    with pytest.raises(UserError, match=message):
        check_components(write({"a": settings}))
    assert dict(os.environ) == variables


def test_it_needs_a_data_set(lab, model_folder):
    lab.write(
        environment={"kind": "boardsim"}, learner={"kind": "trl", "model": str(model_folder())}
    )
    with pytest.raises(UserError, match="TRL trains on a file of prompts"):
        lab.grid()


@pytest.mark.parametrize(
    ("file", "plan", "message"),
    [
        ({}, {"resources": {"train": {"gpu": 4}}}, r"processes is 2, but .* has 4 GPU"),
        ({"fsdp_confg": {}}, GPUS, "no key 'fsdp_confg'. Did you mean 'fsdp_config'"),
        ({"mixed_precision": "bf16"}, GPUS, "in bf16, but learner.precision is fp32"),
        ({"deepspeed_config": {"fp16": {"enabled": True}}}, GPUS, "mixed precision in fp16"),
        ({"num_machines": 2}, GPUS, "one machine"),
        ({"distributed_type": "XLA"}, GPUS, "distributed_type is XLA"),
        ({"distributed_type": "FSDP"}, GPUS | {"device": "cpu"}, "FSDP needs GPUs"),
        ({"distributed_type": "FSDP"}, GPUS, "FULL_STATE_DICT"),
        ({"deepspeed_config": {"zero_stage": 3}}, GPUS, "zero3_save_16bit_model"),
        ({"deepspeed_config": {"gradient_accumulation_steps": 4}}, GPUS, "is 4 here, and 1 in"),
        ({"deepspeed_config": {"deepspeed_config_file": "ds.json"}}, GPUS, "no DeepSpeed file"),
    ],
)
def test_a_launch_that_cannot_work_is_refused_before_any_job(write, lab, file, plan, message):
    kind = {"distributed_type": "DEEPSPEED"} if "deepspeed_config" in file else {}
    (lab.folder / "ranks.yaml").write_text(yaml.safe_dump(file | kind))
    with pytest.raises(UserError, match=message):
        check_components(write({"a": {"processes": 2, "accelerate": "ranks.yaml"}}, **plan))


def test_the_accelerate_file_is_hashed_by_what_it_says(write, lab):
    def name(file, stage):
        config = {
            "distributed_type": "DEEPSPEED",
            "deepspeed_config": {"deepspeed_config_file": "ds.json"},
        }
        (lab.folder / file).write_text(f"# {file}\n{yaml.safe_dump(config)}")
        (lab.folder / "ds.json").write_text(json.dumps({"zero_optimization": {"stage": stage}}))
        (run,) = write({"a": {"accelerate": file}}).grid.runs
        (lab.folder / file).unlink()  # A stray file would count as data.
        return run

    assert name("one.yaml", 2) == name("two.yaml", 2) != name("two.yaml", 1)


def test_the_example_plan_for_eight_gpus_passes_the_checks(write, lab, tmp_path, monkeypatch):
    from accelerate.commands.launch import _validate_launch_command, launch_command_parser

    shutil.copytree(ROOT / "examples/trl", lab.folder, dirs_exist_ok=True)
    (lab.folder / "rewards.py").write_text(
        "def correct(completions, **_): return [0] * len(completions)"
    )
    (tmp_path / "vllm").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    study = lab.study()
    check_components(study)
    assert any("will need the package vllm" in line for line in advice(study))
    words = launch.command(study.grid.arms["grpo"].learner, lab.folder)
    arguments = _validate_launch_command(launch_command_parser().parse_args(words[3:]))[0]
    assert (arguments.use_fsdp, arguments.fsdp_version, arguments.num_processes) == (True, 2, 8)


@pytest.mark.parametrize(
    ("settings", "cycle"),
    [
        ({}, (1, 1)),
        ({"trainer": "rloo", "processes": 2}, (8, 1)),
        (
            {"trainer": "sft", "processes": 2, "options": {"gradient_accumulation_steps": 3}},
            (48, 1),
        ),
        ({"options": {"generation_batch_size": 32, "num_iterations": 2}}, (4, 8)),
        ({"options": {"steps_per_generation": 2, "gradient_accumulation_steps": 3}}, (6, 2)),
        ({"group_size": 8, "options": {"num_generations": 4}}, (2, 1)),
    ],
)
def test_a_step_is_a_prompt(write, settings, cycle):
    assert learner_of(write({"a": settings})).cycle == cycle


def test_trls_names_set_what_evaluation_uses_too(write):
    options = {"max_completion_length": 9, "temperature": 0.5}
    theirs, ours = (
        write({"a": settings})
        for settings in ({"options": options}, {"max_new_tokens": 9, "temperature": 0.5})
    )
    assert learner_of(theirs).max_new_tokens == 9 and list(theirs.grid.runs) == list(ours.grid.runs)


@pytest.mark.parametrize(
    "change", [{"lora_rank": 4}, {"lora": False}, {"model": "some/other"}, {"adapter": "some/one"}]
)
def test_a_warm_start_needs_the_same_model_and_adapter(write, lab, change):
    write({"first": {"kind": "grpo"}, "a": change}, baselines=[])
    lab.edit(arms={"a": {"start_from": "first"}})
    with pytest.raises(UserError, match=f"cannot start from first. Its learner.{min(change)} is"):
        lab.grid()


def test_every_row_is_asked_once_before_any_is_asked_again():
    order = data.order(5, 12, seed=1, shuffle=True)
    assert len(order) == 12 and Counter(order[:10]) == dict.fromkeys(range(5), 2)
    assert order[:5] != order[5:10] and order != data.order(5, 12, seed=2, shuffle=True)
    assert data.order(2, 3, seed=1, shuffle=False) == [0, 1, 0]


@pytest.fixture
def chat(write, model_folder):
    """Its tokenizer puts a start token before any text."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder())
    start = tokenizers.processors.TemplateProcessing("<stop> $A", special_tokens=[("<stop>", 1)])
    tokenizer.backend_tokenizer.post_processor = start
    model = transformers.AutoModelForCausalLM.from_pretrained(model_folder())
    return Chat(tokenizer, model, learner_of(write({"a": {}}))), tokenizer


def table_of(folder, rows):
    (file := folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return read_table(file, Data(file=str(file)), None)


def test_a_reward_function_gets_its_rows_back_even_if_it_is_async(chat, tmp_path):
    chat, tokenizer = chat
    first, second = ([{"role": "user", "content": text}] for text in ("Ho", "Hi"))

    async def echo(**given):
        return given

    table = table_of(tmp_path, [{"prompt": first}, {"prompt": second, "row": "own"}])
    reward = data.reward_function(Reward("echo", echo, 1), table, chat)
    yes = tokenizer.encode("Yes", add_special_tokens=False)
    given = reward(prompts=["rendered"], completions=["TRL's"], row=[1], completion_ids=[yes])
    assert asyncio.run(given) == {
        "prompts": [second],
        "completions": [[{"role": "assistant", "content": "Yes"}]],
        "row": ["own"],
        "completion_ids": [yes],
    }


def test_sft_trains_the_answer_and_its_end_after_the_tokens_of_evaluation(chat, tmp_path):
    chat, tokenizer = chat
    table = table_of(tmp_path, [{"prompt": "Q", "y": [{"role": "assistant", "content": "ab"}]}])
    sft = TRL(kind="trl", model="any", trainer="sft", completion_column="y")
    ((answer,),) = data.answers(table, sft)
    example = data.labelled(chat, table.rows[0].prompt, answer)
    assert tokenizer.decode(example["input_ids"]) == "user: Q<end>assistant: ab<end>"
    assert example["labels"] == [-100] * (len(example["labels"]) - 3) + example["input_ids"][-3:]
    with pytest.raises(UserError, match="line 2: the y is None"):
        data.answers(table_of(tmp_path, [{"prompt": "Q", "y": y} for y in (7, None)]), sft)


def test_preferences_may_repeat_their_own_prompt_and_no_other(tmp_path):
    def said(*texts):
        return [
            {"role": r, "content": it} for r, it in zip(("user", "assistant"), texts, strict=True)
        ]

    dpo = TRL(kind="trl", model="any", trainer="dpo")
    row = {"prompt": "Q", "chosen": said("Q", "yes"), "rejected": "no"}
    assert data.answers(table_of(tmp_path, [row]), dpo) == [("yes", "no")]
    with pytest.raises(UserError, match="Only the row's own prompt"):
        data.answers(table_of(tmp_path, [row | {"chosen": said("R", "yes")}]), dpo)


def test_trl_adds_no_start_token_to_a_rendered_prompt(chat):
    _, tokenizer = chat
    assert len(tokenizer.encode("a")) == 2
    add_no_tokens(tokenizer)
    assert len(tokenizer.encode("a")) == 1


def test_vllm_gets_a_stream_for_each_seed_rank_and_resume(write, monkeypatch):
    monkeypatch.setattr(vllm_generation, "LLM", dict, raising=False)
    settings = learner_of(write({"a": {"options": {"use_vllm": True}}}))

    def seed(run, rank, resume):
        with seeded_engine(Assignment(settings, None, None, run, 8, None, None, resume, False)):
            return vllm_generation.LLM(model="any", seed=rank)["seed"]

    cases = list(itertools.product((0, 1), (0, 1), (None, Path("4.ckpt"))))
    assert len({seed(*case) for case in cases * 2}) == len(cases)
    assert "self.llm = LLM(" in inspect.getsource(vllm_generation)


def test_a_vllm_server_gets_a_seed_for_each_run_and_step():
    sampling, seeds = {}, set()
    for run, step in itertools.product((0, 1), (0, 1, 1)):
        state = transformers.TrainerState(global_step=step)
        ServerSeeds(run, sampling).on_step_begin(None, state, None)
        seeds.add(sampling["seed"])
    assert len(seeds) == 4


def test_only_a_loss_that_is_no_number_reaches_the_curve(write):
    logs = {"loss": math.nan, "rewards/a/mean": 1, "rewards/b/mean": math.nan, "kl": None}
    assert str(curve_row(logs, learner_of(write({"a": {}})))) == "{'loss': nan, 'reward_a': 1.0}"
