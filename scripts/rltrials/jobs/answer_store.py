"""Stores a text policy's answers as they come, and gives them again in place of that policy.

So an evaluation resumes where it stopped, and other rewards score the same answers. One key holds
all that decides a policy, and another all that it was asked in an episode so far.
"""

import hashlib
import json
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from rltrials.api.component import Policy, Site
from rltrials.api.episodes import as_answer
from rltrials.api.interpreters import own_interpreter
from rltrials.api.settings.base import digest
from rltrials.api.stalls import note_progress
from rltrials.api.text import Answer, Prompt
from rltrials.jobs.attempt import AttemptRecorder
from rltrials.provenance.packages import installed_now
from rltrials.storage.answers import Journal, Json, read_journal
from rltrials.storage.attempts import Installation
from rltrials.storage.files import folder_hashes
from rltrials.storage.paths import RunPaths, glob
from rltrials.study.grid import Grid
from rltrials.study.runs import Run


class AnswerStore:
    """Writes in one run's folder, and also reads what other runs of its seed have stored."""

    def __init__(
        self,
        grid: Grid,
        run: Run,
        site: Site,
        recorder: AttemptRecorder,
        between_batches: Callable[[], None] = lambda: None,
    ) -> None:
        self._grid, self._run, self._site = grid, run, site
        self.recorder, self.between_batches = recorder, between_batches
        self.learner, self.paths = run.arm.learner, run.paths
        self._weights = cache(folder_hashes)

    def policy(
        self, load: Callable[[], Policy], snapshot: Path | None, **how: Any
    ) -> "StoredPolicy":
        """`how` has what else decides the policy that `load` gives."""
        key = digest([self._identity, snapshot and self._weights(snapshot), how], length=24)
        # A baseline gets a new folder when a reward changes, and so may a run with equal weights.
        patterns = [f"runs/*/*{self._run.seed}-*/", *([] if snapshot else ["baselines/*/*/"])]
        folders = {self.paths.folder}.union(*map(self.paths.study.glob, patterns))
        files = (it for folder in folders for it in glob(RunPaths(folder).completions(key, "*")))
        return StoredPolicy(self, key, sorted(files, key=lambda it: it.name), load)

    @cached_property
    def _identity(self) -> list[Any]:
        assert self.learner is not None
        made = [self._site.made(recipe) for recipe in self._run.arm.recipes()]
        return [self._grid.naming.answering(self._run.arm), made]

    @cached_property
    def _versions(self) -> dict[str, str]:
        return own_interpreter().versions()

    def packages(self) -> Json:
        """Those in use so far: this interpreter's, and others, such as a server's."""
        self.recorder.save()
        attempt = self.recorder.attempt
        used = {k: v for k, v in attempt.packages.items() if k not in ("rltrials", "python")}
        own = {name: it for name, it in used.items() if self._versions.get(name) == it}
        others = {name: it for name, it in used.items() if name not in own}
        where = attempt.installation.model_dump() if others and attempt.installation else None
        return {"packages": own, "others": others, "installation": where}

    def has_same(self, then: Json) -> bool:
        """Whether no package has another version now. One that is absent here writes nothing."""
        where = then["installation"]
        others = installed_now(Installation.model_validate(where)) if where else {}
        pairs = ((then["packages"], self._versions), (then["others"], others))
        return all(now.get(name, it) == it for used, now in pairs for name, it in used.items())


@dataclass
class _Episode:
    key: str
    """Of all that was asked and answered so far."""
    unseen: list[Prompt] = field(default_factory=list)
    """The prompts that the store has answered since the policy last did."""


class StoredPolicy:
    """Loads the policy only when an answer is missing."""

    def __init__(
        self, store: AnswerStore, key: str, files: Sequence[Path], load: Callable[[], Policy]
    ) -> None:
        self._store, self._key, self._load, self._open = store, key, load, ExitStack()
        self._lines: dict[str, bytes] = {}
        self._batch, self._wrote = 0, False
        self._noted: dict[str, str] | None = None
        for file in files:
            self._read(file)

    def _read(self, file: Path) -> None:
        rows = [(row.get("key") or row, line) for row, line in read_journal(file)]
        notes = [row for row, _ in rows if isinstance(row, dict) and "packages" in row]
        if notes and all(map(self._store.has_same, notes)):
            self._lines = {key: line for key, line in rows if isinstance(key, str)} | self._lines
            self._batch = notes[-1]["batch"]
            self._store.recorder.imports.inherited |= notes[-1]["packages"].keys()

    @cached_property
    def _policy(self) -> Any:
        policy = self._load()
        if hasattr(policy, "close"):
            self._open.callback(policy.close)
        return policy

    @cached_property
    def _journal(self) -> Journal:
        journal = Journal(self._store.paths.completions(self._key, time.time_ns()))
        self._open.callback(journal.close)
        return journal

    @property
    def evaluation_batch(self) -> int:
        if own := getattr(self._store.learner, "evaluation_batch", 0):
            return own
        return self._batch if self._lines else getattr(self._policy, "evaluation_batch", 0)

    def close(self) -> None:
        self._open.close()

    def use_environments(self, envs: Sequence[Any]) -> None:
        self._envs = envs

    def begin(self, seeds: Sequence[int]) -> None:
        if self._wrote:
            self._store.between_batches()
        self._seeds, self._has_begun, self._wrote = seeds, False, False
        self._episodes = [_Episode(str(seed)) for seed in seeds]

    def act(self, episodes: Sequence[int], observations: Sequence[Prompt]) -> list[Answer]:
        answers, missing = {}, {}
        for index, prompt in zip(episodes, observations, strict=True):
            episode = self._episodes[index]
            episode.key = _chained(episode.key, vars(prompt))
            if line := self._lines.get(episode.key):
                answers[index] = _answer(json.loads(line))
                episode.unseen.append(prompt)
            else:
                missing[index] = prompt
        for index, answer in self._written(missing) if missing else ():
            answers[index] = answer
            self._keep(self._episodes[index].key, missing[index], answer)
        for index in episodes:
            self._episodes[index].key += answers[index].text
        return [answers[index] for index in episodes]

    def _written(self, prompts: dict[int, Prompt]) -> Iterator[tuple[int, Answer]]:
        policy = self._policy
        if not self._has_begun:
            if hasattr(policy, "use_environments"):
                policy.use_environments(self._envs)
            policy.begin(self._seeds)
            self._has_begun = True
        # It may remember an episode's earlier turns, or have drawn random numbers for them.
        while behind := [index for index in prompts if self._episodes[index].unseen]:
            list(policy.act(behind, [self._episodes[index].unseen.pop(0) for index in behind]))
        asked = list(prompts), list(prompts.values())
        stream = getattr(policy, "stream_answers", None)
        given = stream(*asked) if stream else zip(prompts, policy.act(*asked), strict=True)
        return ((index, as_answer(answer, prompts[index])) for index, answer in given)

    def _keep(self, key: str, prompt: Prompt, answer: Answer) -> None:
        note_progress()
        # Neither what a policy saw in its environments nor a subclass's fields are on record.
        if hasattr(self._policy, "use_environments") or type(answer) is not Answer:
            return
        attempt = self._store.recorder.attempt
        attempt.evaluation_steps += 1
        if self._noted != attempt.packages:
            self._journal.add(self._store.packages() | {"batch": self.evaluation_batch})
            self._noted = dict(attempt.packages)
        row = {"key": key, "prompt": prompt.latest} | vars(answer)
        row["tokens"], row["skipped"] = list(map(int, answer.tokens)), bool(answer.skipped)
        for name, plain in (("entropy", float), ("truncated", bool), ("token_count", int)):
            row[name] = None if row[name] is None else plain(row[name])
        self._journal.add(row)
        self._wrote = True


def _answer(row: Json) -> Answer:
    fields = {name: value for name, value in row.items() if name not in ("key", "prompt")}
    fields["tokens"] = tuple(row["tokens"])
    return Answer(**fields)


def _chained(*parts: object) -> str:
    """A message may hold what JSON cannot, such as an image."""
    text = json.dumps(parts, default=lambda it: pickle.dumps(it).hex())
    return hashlib.sha256(text.encode()).hexdigest()[:24]
