"""The bundled environments, by `kind`. Each is imported only when a plan names it."""

ENVIRONMENTS = {
    "boardsim": "rltrials.environments.boardsim.settings:BoardSim",
    "codereview": "rltrials.environments.codereview.settings:CodeReview",
    "debugzero": "rltrials.environments.debugzero.settings:DebugZero",
    "gameboy": "rltrials.environments.gameboy.settings:GameBoy",
    "gymnasium": "rltrials.environments.gymnasium.settings:Gymnasium",
    "openenv": "rltrials.environments.openenv.settings:OpenEnv",
}
