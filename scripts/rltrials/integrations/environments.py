"""The bundled environments, by `kind`, and what they add to plans, alerts and the dashboard.

An environment's factory is imported only when a plan names it.
"""

from rltrials_studies.gameboy import plan_keys

EnvironmentFiles = plan_keys.GameFiles
EnvironmentEvent = plan_keys.GameEvent
ENVIRONMENT_EVENTS = plan_keys.GAME_EVENTS
DASHBOARD_VARIABLES = plan_keys.DASHBOARD_VARIABLES
FILES_TO_SUPPLY = plan_keys.FILES_TO_SUPPLY

ENVIRONMENTS = {
    "boardsim": "rltrials_studies.boardsim.factory:BoardSim",
    "codereview": "rltrials_studies.codereview.factory:CodeReview",
    "dataset": "rltrials.integrations.dataset.factory:Dataset",
    "debugzero": "rltrials_studies.debugzero.factory:DebugZero",
    "external": "rltrials.integrations.external:External",
    "gameboy": "rltrials_studies.gameboy.factory:GameBoy",
    "gymnasium": "rltrials.integrations.gymnasium.factory:Gymnasium",
    "openenv": "rltrials.integrations.openenv.factory:OpenEnv",
}
