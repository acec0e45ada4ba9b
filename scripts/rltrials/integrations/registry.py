"""The built-in environments and learners, by `kind`. Each is imported only when a plan names it."""

ENVIRONMENTS = {
    "dataset": "rltrials.integrations.dataset.factory:Dataset",
    "external": "rltrials.integrations.external:External",
    "gymnasium": "rltrials.integrations.gymnasium.factory:Gymnasium",
    "openenv": "rltrials.integrations.openenv.factory:OpenEnv",
}

LEARNERS = {
    "a2c": "rltrials.integrations.ppo.factory:A2C",
    "command": "rltrials.integrations.command.factory:Command",
    "grpo": "rltrials.integrations.llm.grpo.factory:GRPO",
    "llm_command": "rltrials.integrations.llm.script:LLMCommand",
    "ppo": "rltrials.integrations.ppo.factory:PPO",
    "pretrained": "rltrials.integrations.llm.pretrained:Pretrained",
    "recurrent_ppo": "rltrials.integrations.ppo.factory:RecurrentPPO",
    "sb3": "rltrials.integrations.sb3.factory:SB3",
    "server": "rltrials.integrations.llm.server.factory:Server",
    "trl": "rltrials.integrations.llm.trl.factory:TRL",
}
