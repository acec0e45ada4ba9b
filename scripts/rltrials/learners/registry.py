"""The bundled learners, by `kind`. Each is imported only when a plan names it."""

LEARNERS = {
    "a2c": "rltrials.learners.on_policy.settings:A2C",
    "grpo": "rltrials.learners.llm.grpo.settings:GRPO",
    "ppo": "rltrials.learners.on_policy.settings:PPO",
    "recurrent_ppo": "rltrials.learners.on_policy.settings:RecurrentPPO",
    "reinforce": "rltrials.learners.reinforce.settings:Reinforce",
}
