"""The built-in learners, by `kind`. Each is imported only when a plan names it."""

LEARNERS = {
    "a2c": "rltrials.integrations.ppo.factory:A2C",
    "command": "rltrials.integrations.command.factory:Command",
    "grpo": "rltrials.integrations.llm.grpo.factory:GRPO",
    "ppo": "rltrials.integrations.ppo.factory:PPO",
    "recurrent_ppo": "rltrials.integrations.ppo.factory:RecurrentPPO",
    "sb3": "rltrials.integrations.sb3.factory:SB3",
    "trl": "rltrials.integrations.llm.trl.factory:TRL",
}
