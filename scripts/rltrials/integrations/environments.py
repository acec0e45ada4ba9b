"""The built-in environments, by `kind`. Each is imported only when a plan names it."""

ENVIRONMENTS = {
    "dataset": "rltrials.integrations.dataset.factory:Dataset",
    "external": "rltrials.integrations.external:External",
    "gymnasium": "rltrials.integrations.gymnasium.factory:Gymnasium",
    "openenv": "rltrials.integrations.openenv.factory:OpenEnv",
}
