"""The bundled environments, by `kind`, and what they add to plans, alerts and the dashboard.

An environment's factory is imported only when a plan names it.
"""

from rltrials.environments.gameboy import plan_keys

EnvironmentFiles = plan_keys.GameFiles
EnvironmentEvent = plan_keys.GameEvent
ENVIRONMENT_EVENTS = plan_keys.GAME_EVENTS
DASHBOARD_VARIABLES = plan_keys.DASHBOARD_VARIABLES
FILES_TO_SUPPLY = plan_keys.FILES_TO_SUPPLY

ENVIRONMENTS = {
    "boardsim": "rltrials.environments.boardsim.factory:BoardSim",
    "codereview": "rltrials.environments.codereview.factory:CodeReview",
    "dataset": "rltrials.environments.dataset.factory:Dataset",
    "debugzero": "rltrials.environments.debugzero.factory:DebugZero",
    "external": "rltrials.environments.external:External",
    "gameboy": "rltrials.environments.gameboy.factory:GameBoy",
    "gymnasium": "rltrials.environments.gymnasium.factory:Gymnasium",
    "openenv": "rltrials.environments.openenv.factory:OpenEnv",
}
