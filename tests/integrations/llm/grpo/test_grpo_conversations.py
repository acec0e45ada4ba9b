"""Prompts that hold a chat and tools, and training on whole conversations."""

import itertools
import json
import pickle
import shutil
from dataclasses import asdict
from statistics import fmean

import pytest
import torch
import transformers

from rltrials.api.text import Answer, Prompt, TextEnv
from rltrials.errors import UserError
from rltrials.integrations.llm.chat import render
from rltrials.integrations.llm.grpo import loss
from rltrials.integrations.llm.grpo.factory import GRPO
from rltrials.integrations.llm.grpo.trainer import GRPOTrainer

ASKED = {"role": "user", "content": "Sum?"}
CALL = {"role": "assistant", "tool_calls": [{"function": {"name": "add"}}]}
CHAT = Prompt(messages=[ASKED, CALL, {"role": "tool", "content": "3"}], tools=[{"name": "add"}])


def test_a_prompt_keeps_its_own_copy_of_the_chat_and_serves_as_a_key():
    chat = [dict(ASKED)]
    prompt = Prompt(messages=chat, system="Be brief.")
    chat[0]["content"] = "Changed."
    chat.append(CALL)
    assert prompt.conversation == [{"role": "system", "content": "Be brief."}, ASKED]
    assert len({CHAT, pickle.loads(pickle.dumps(CHAT)), Prompt(**asdict(CHAT)), prompt}) == 2
    assert CHAT.latest == "3"
    for wrong in ("Hello", ASKED, [{"content": "Hello"}], [{"role": "user"}]):
        with pytest.raises(UserError, match=r"list of dicts|needs a `role`"):
            Prompt(messages=wrong)


def test_tools_reach_the_model_whether_or_not_its_template_knows_them(learner, model_folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder())
    assert render(CHAT, tokenizer, learner()) == (
        'system: Tools:\n{"name": "add"}<end>user: Sum?<end>'
        'assistant: {"name": "add"}<end>tool: 3<end>assistant: '
    )
    tokenizer.chat_template = "{{ tools[0].name }} {{ messages[1].tool_calls | length }}"
    assert render(CHAT, tokenizer, learner()) == "add 1"
    tokenizer.chat_template = None
    assert render(CHAT, tokenizer, learner()).endswith("\n\nTool: 3\n\nAssistant:")
    tokenizer.bos_token, tokenizer.add_bos_token = "<stop>", True
    assert render(Prompt("1 + 2 ="), tokenizer, learner()) == "<stop>1 + 2 ="


def test_a_model_with_no_chat_template_learns(train, model_folder, tmp_path):
    folder = shutil.copytree(model_folder(), tmp_path / "model")
    (folder / "chat_template.jinja").unlink()
    settings = {"model": str(folder), "constrain": True, "group_size": 32, "learning_rate": 2e-3}
    trainer, _ = train(lambda it: it[0] == "b", [Prompt("Pick ", choices=list("abc"))], **settings)
    rewards = [trainer.update()["reward"] for _ in range(10)]
    assert rewards[0] < 0.7 and rewards[-1] > 0.9


def turns(count, **fields):
    said = [ASKED, {"role": "assistant", "content": "a"}, {"role": "tool", "content": "more"}]
    chats = ([ASKED, *said[1:] * turn] for turn in range(count))
    return [Prompt(messages=chat, choices=("a", "b"), **fields) for chat in chats]


@pytest.mark.parametrize(
    ("prompts", "given"),
    [
        (turns(3), {}),
        (turns(3), {"gradient_checkpointing": True}),
        ([Prompt("Sum?", choices=("a", "b")), *turns(3)[1:]], {}),
        ([Prompt(text, choices=("a", "b")) for text in "xyz"], {"credit": "episode"}),
    ],
)
def test_each_turn_is_played_once_and_trained_on_the_final_reward(
    prompts, given, train, monkeypatch
):
    trained, summed_loss = [], loss.summed_loss
    monkeypatch.setattr(loss, "summed_loss", lambda *a: trained.append(a) or summed_loss(*a))
    trainer, env = train(
        lambda answers: (len(answers) == 3) * answers.count("b"),
        prompts,
        constrain=True,
        scale_rewards="none",
        **given,
    )
    row = trainer.update()
    assert [turn for turn, _ in env.heard] == [0] * 8 + [1] * 8 + [2] * 8
    assert row["turns"] == 3 and len(env.seeds) == 2
    episodes = trainer.training_answers().answers
    returns = [sum(turn.answer == "b" for turn in episode) for episode in episodes]
    ((scores, _, _, advantages, lengths, _),) = trained
    assert advantages == pytest.approx([it - fmean(returns) for it in returns]) and any(advantages)
    # One token a turn: none of the user's, the tool's or the template's.
    assert lengths == [3] * 8 and len(scores.log_probabilities) == 24


def test_sampling_reads_only_what_a_turn_adds(train, monkeypatch):
    trainer, _ = train(lambda _: 0, turns(4), constrain=True)
    trainer.update()
    read, forward = [], torch.nn.Embedding.forward
    monkeypatch.setattr(
        torch.nn.Embedding, "forward", lambda self, x: read.append(x.numel()) or forward(self, x)
    )
    trainer.update()
    assert sum(read) == len(trainer.chat.tokenize(turns(4)[-1]).tokens)


TOOLS = {"weather": ("rain", "sun"), "clock": ("noon", "dusk"), "compass": ("east", "west")}
QUESTION = "How is the sky?"
CALLS = {json.dumps({"name": name}): name for name in TOOLS}


class Lookup(TextEnv):
    """Only the right tool knows the answer, and only the final answer is rewarded."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.facts = {name: values[self.np_random.integers(2)] for name, values in TOOLS.items()}
        self.chat = [{"role": "user", "content": QUESTION}]
        return self.ask(), {}

    def ask(self):
        self.prompt = Prompt(messages=self.chat, tools=[{"name": name} for name in TOOLS])
        return self.prompt

    def step(self, answer):
        if len(self.chat) > 1 or answer.text not in CALLS:
            return self.prompt, float(answer.text == self.facts["weather"]), True, False, {}
        self.chat.append({"role": "assistant", "content": answer.text})
        self.chat.append({"role": "tool", "content": self.facts[CALLS[answer.text]]})
        return self.ask(), 0.0, False, False, {}


def teach_the_format(folder, settings):
    """It learns to call a tool by name and to repeat the result. For the QUESTION it calls any."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    words = [*CALLS, QUESTION, *TOOLS, *itertools.chain(*TOOLS.values())]
    system = "\n".join(["system: Tools:", *CALLS])
    tokenizer.add_tokens([*words, system, "user: ", "assistant: ", "tool: "])
    config = transformers.AutoConfig.from_pretrained(folder)
    config.update({"vocab_size": len(tokenizer), "initializer_range": 0.02})
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    texts, env = set(), Lookup()
    for seed, call in itertools.product(range(10), CALLS):
        env.reset(seed=seed)
        prompt = env.step(Answer(call))[0]
        text = f"{render(prompt, tokenizer, settings)}{prompt.latest}<end>"
        texts |= {text, text.replace(QUESTION, CALLS[call])}
    tokens = tokenizer(sorted(texts), return_tensors="pt").input_ids
    # Small inner weights and a large head, so that small steps of the adapter have an effect.
    head = {"params": model.lm_head.parameters(), "lr": 2e-2}
    optimizer = torch.optim.Adam([head, {"params": model.model.parameters(), "lr": 1e-4}])
    for _ in range(100):
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


@pytest.mark.slow
def test_tool_calls_are_learnt_from_a_final_reward_at_default_settings(
    model_folder, site, tmp_path
):
    folder = shutil.copytree(model_folder(), tmp_path / "model")
    settings = GRPO(kind="grpo", model=str(folder))
    teach_the_format(folder, settings)
    settings.pretrained.build(site)
    trainer = GRPOTrainer(settings, Lookup(), site, seed=1, steps=100)
    rewards = [trainer.update()["reward"] for _ in range(10)]
    while len(rewards) < 100 and fmean(rewards[-10:]) < 0.9:
        rewards.append(trainer.update()["reward"])
    assert fmean(rewards[:10]) < 0.6 and fmean(rewards[-10:]) >= 0.9
