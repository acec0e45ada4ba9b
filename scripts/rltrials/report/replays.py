"""The replays as the report shows them: clips, and transcripts before and after training."""

import base64
import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rltrials.analysis.evaluations import read_evaluation
from rltrials.storage.files import write_bytes
from rltrials.storage.runs import ReplayedEpisode, ReplayRecord, Turn
from rltrials.study.study import Study

MAX_TURNS = 40
MAX_CHARACTERS = 3000


class Replay(ReplayRecord):
    file: str = ""
    """Within the study's folder."""
    evaluated: float | None = None
    """That episode's return in the evaluation, if the replay's differs."""


def read_replays(study: Study) -> Iterator[Replay]:
    for run in study.grid.replayed():
        replay = Replay.read(file := run.paths.replay(study.grid.evaluation_key))
        replay.file = file.relative_to(study.paths.folder).as_posix()
        entries = read_evaluation(study.grid.evaluation_file(run), run).evaluations
        if replay.final and (finals := [e for e in entries if e.step == run.arm.steps]):
            evaluated = finals[0].episodes[0].metrics["return"] or 0.0
            # Evaluation acts in batches, which round continuous actions a little differently.
            replayed = replay.final.metrics["return"] or 0.0
            same = math.isclose(evaluated, replayed, rel_tol=1e-4, abs_tol=1e-9)
            replay.evaluated = None if same else evaluated
        yield replay


def write_clips(study: Study, replays: Sequence[Replay]) -> None:
    for replay in replays:
        if replay.final and replay.final.gif:
            write_bytes(study.summaries.clip(replay.arm), base64.b64decode(replay.final.gif))


def side_by_side(episodes: Sequence[ReplayedEpisode]) -> list[tuple[Turn | None, ...]]:
    """The first turns of each episode, row by row. None stands after an episode's end."""
    return list(zip_longest(*((episode.turns or [])[:MAX_TURNS] for episode in episodes)))


def shortened(text: str) -> str:
    if (excess := len(text) - MAX_CHARACTERS) <= 0:
        return text
    half = MAX_CHARACTERS // 2
    return f"{text[:half]}\n[{excess:,} characters left out]\n{text[-half:]}"
