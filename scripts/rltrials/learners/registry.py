"""The bundled learners, by `kind`. Each is imported only when a plan names it."""

LEARNERS = {
    "a2c": "rltrials.learners.on_policy.factory:A2C",
    "command": "rltrials.learners.command.factory:Command",
    "grpo": "rltrials.learners.llm.grpo.factory:GRPO",
    "ppo": "rltrials.learners.on_policy.factory:PPO",
    "recurrent_ppo": "rltrials.learners.on_policy.factory:RecurrentPPO",
    "reinforce": "rltrials.learners.reinforce.factory:Reinforce",
    "sb3": "rltrials.learners.sb3.factory:SB3",
    "table": "rltrials.learners.table.factory:TableLearner",
    "trl": "rltrials.learners.llm.trl.factory:TRL",
}
