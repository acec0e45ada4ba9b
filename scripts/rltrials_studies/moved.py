"""Where the classes are that checkpoints of earlier releases hold, for `rltrials.moved`."""

from typing import Any

State = dict[str, Any]


def _debugzero(state: State) -> State:
    return {"_bug_set" if name == "_workshop" else name: it for name, it in state.items()}


def _review(state: State) -> State:
    return {"_questions": ()} | state


_OLD, _NEW = "rltrials.environments", "rltrials_studies"
MOVED = {
    # Format 2
    f"{_OLD}.boardsim": f"{_NEW}.boardsim",
    f"{_OLD}.code": f"{_NEW}.code",
    f"{_OLD}.codereview": f"{_NEW}.codereview",
    f"{_OLD}.debugzero": f"{_NEW}.debugzero",
    f"{_OLD}.gameboy": f"{_NEW}.gameboy",
    f"{_OLD}.boardsim.held_out_env": f"{_NEW}.boardsim.env",
    f"{_OLD}.boardsim.rewards": f"{_NEW}.boardsim.metrics",
    f"{_OLD}.code.bundled": f"{_NEW}.code.tasks",
    f"{_OLD}.code.execution": f"{_NEW}.code.sandbox",
    f"{_OLD}.code.grading": f"{_NEW}.code.bank",
    f"{_OLD}.code.token_changes": f"{_NEW}.code.mutations",
    f"{_OLD}.code.values": f"{_NEW}.code.tasks",
    f"{_OLD}.codereview.rewards": f"{_NEW}.codereview.submissions",
    f"{_OLD}.debugzero.curriculum": f"{_NEW}.debugzero.env",
    f"{_OLD}.debugzero.evaluation_env": f"{_NEW}.debugzero.env",
    f"{_OLD}.debugzero.selfplay_env": f"{_NEW}.debugzero.env",
    f"{_OLD}.gameboy.figures.flag_checklist": f"{_NEW}.gameboy.figures",
    f"{_OLD}.gameboy.figures.milestone_race": f"{_NEW}.gameboy.figures",
    f"{_OLD}.gameboy.figures.visit_map": f"{_NEW}.gameboy.visit_map",
    f"{_OLD}.gameboy.play_policy": f"{_NEW}.gameboy.window",
    f"{_OLD}.gameboy.rewards": f"{_NEW}.gameboy.settings",
    f"{_OLD}.gameboy.rom": f"{_NEW}.gameboy.spec",
    f"{_OLD}.gameboy.start_sampling": f"{_NEW}.gameboy.env",
    f"{_NEW}.debugzero.env:DebugZeroEnv": _debugzero,
    "rltrials.learners.reinforce.policy": f"{_NEW}.reinforce",
    "rltrials.learners.table.policy": f"{_NEW}.table",
    # Format 1
    f"{_OLD}.boardsim.env:Boardroom": f"{_NEW}.boardsim.env:BoardSimEnv",
    f"{_OLD}.boardsim.game:Luck": f"{_NEW}.boardsim.game:Randomness",
    f"{_OLD}.boardsim.minutes": f"{_NEW}.boardsim.metrics",
    f"{_OLD}.boardsim.pitches": f"{_NEW}.boardsim.pitch_scorers",
    f"{_OLD}.boardsim.settings:BoardSim": f"{_NEW}.boardsim.factory",
    f"{_OLD}.codereview.settings": f"{_NEW}.codereview.factory",
    f"{_NEW}.codereview.env:ReviewEnv": _review,
    f"{_OLD}.debugzero.exam:Exam": f"{_NEW}.debugzero.env:EvaluationEnv",
    f"{_OLD}.debugzero.judge": f"{_NEW}.debugzero.verifier",
    f"{_OLD}.debugzero.prompts:LineListing": f"{_NEW}.debugzero.prompts:LinePrompt",
    f"{_OLD}.debugzero.prompts:Listing": f"{_NEW}.debugzero.prompts:CodePrompt",
    f"{_OLD}.debugzero.selfplay:SelfPlay": f"{_NEW}.debugzero.env:SelfPlayEnv",
    f"{_OLD}.debugzero.settings:DebugZero": f"{_NEW}.debugzero.factory",
    f"{_OLD}.debugzero.workshop:Workshop": f"{_NEW}.debugzero.bug_set:BugSet",
    f"{_OLD}.gameboy.settings:GameBoy": f"{_NEW}.gameboy.factory",
    "rltrials.learners.reinforce.options:Options": f"{_NEW}.reinforce:ActionFeatures",
    "rltrials.learners.reinforce.settings:Reinforce": f"{_NEW}.reinforce",
    "rltrials.plan.figures:ChecklistFigure": f"{_NEW}.gameboy.figures:FlagChecklist",
    "rltrials.plan.figures:MapFigure": f"{_NEW}.gameboy.visit_map:VisitMap",
    "rltrials.plan.figures:RaceFigure": f"{_NEW}.gameboy.figures:MilestoneRace",
}
