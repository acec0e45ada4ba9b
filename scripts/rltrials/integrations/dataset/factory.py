"""Makes a data set's episodes, and checks its files and reward functions."""

from __future__ import annotations

from collections.abc import Collection
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from rltrials.api.component import Site
from rltrials.api.environment import Environment, Metric, TextEnvironment
from rltrials.api.source_hashes import data_hash, source_hashes
from rltrials.api.user_code import import_from, required_file
from rltrials.errors import abridged
from rltrials.integrations.dataset.settings import DatasetSettings, reward_name

if TYPE_CHECKING:
    from rltrials.api.text import TextEnv
    from rltrials.integrations.dataset.rewards import Reward
    from rltrials.integrations.dataset.rows import Table

TRAIN = "train"
"""The task of a data set without its test files, as tuning scores it."""


class Dataset(DatasetSettings, TextEnvironment):
    """Files of prompts and reward functions; a step is one prompt."""

    unhashed = ("train", "test", "group_by")
    presentation = ("train", "training_rewards", "prompt_column", "group_by")
    payment = ("rewards",)
    evaluation_only = ("test",)

    kind: Literal["dataset"] = "dataset"

    def as_trained(self) -> Self:
        return self.model_copy(update={"test": (), "group_by": None})

    def tasks(self) -> list[str]:
        return list(self.test_files()) or [TRAIN]

    def tasks_not_trained_on(self) -> list[str]:
        return list(self.test_files())

    def metrics(self) -> dict[str, Metric]:
        names = map(reward_name, self.rewards)
        return {name: Metric(name.replace("_", " ").capitalize()) for name in names}

    def with_metrics(self, names: Collection[str]) -> Self:
        rewards = self.rewards.items()
        used = {path: weight for path, weight in rewards if weight or reward_name(path) in names}
        return self.model_copy(update={"rewards": used})

    def playing(self, greedy: bool) -> dict[str, Any]:
        return self.model_dump(include={"prompt_column"})

    def sources(self) -> dict[str, str]:
        files = {"train": self.train} | {f"test.{k}": v for k, v in self.test_files().items()}
        code = source_hashes(
            self.plan_folder, *(path.partition(":")[0].strip() for path in self.rewards)
        )
        hashes = {key: data_hash(self._found(file)) for key, file in files.items()}
        return hashes | {f"rewards.{module}": value for module, value in code.items()}

    def questions(self, task: str) -> list[str]:
        table = self.table(task)
        if self.group_by is None:
            return [row.wording for row in table.rows]
        table.require(self.group_by, "environment.group_by names")
        values = [(row, row.columns[self.group_by]) for row in table.rows]
        return [row.wording if value in (None, "") else str(value) for row, value in values]

    def question_columns(self, task: str) -> list[dict[str, Any]]:
        rows = self.table(task).rows
        return [{k: v for k, v in it.columns.items() if v != it.columns["prompt"]} for it in rows]

    def data_warnings(self) -> list[str]:
        return [leak] if (leak := self.test_overlap(self)) else []

    def test_overlap(self, trained_on: Environment) -> str:
        if not isinstance(trained_on, Dataset):
            return ""
        training, sentences = trained_on.table().rows, []
        for task, file in self.test_files().items():
            rows = self.table(task).rows
            # A system message or tools that vary from row to row are part of the question.
            varies = len({row.context for row in rows}) > 1
            question = attrgetter("wording", "context") if varies else attrgetter("wording")
            trained = set(map(question, training))
            if seen := [row.place for row in rows if question(row) in trained]:
                sentences.append(
                    f"{len(seen):,} of the {len(rows):,} prompts of {Path(file).name} are also in "
                    f"{Path(trained_on.train).name} ({abridged(seen, 20, ', ')} of the test file)."
                )
        return " ".join(sentences)

    def check(self, site: Site) -> None:
        for task in (None, *self.test_files()):
            for reward in self._rewards(self.rewards):
                reward.check(self.table(task))

    def make(self, site: Site, task: str | None = None) -> TextEnv:
        from rltrials.integrations.dataset.env import QuestionEnv, TrainingEnv

        if task is None:
            return TrainingEnv(self.table(), self.reward_functions())
        return QuestionEnv(self.table(task), self._rewards(self.rewards))

    def reward_functions(self) -> list[Reward]:
        """Those that training is rewarded by, each with its `name`, `function` and `weight`."""
        return self._rewards(self.training_weights())

    def _rewards(self, weights: dict[str, float]) -> list[Reward]:
        from rltrials.integrations.dataset.rewards import Reward

        import_from(self.plan_folder)
        return [Reward.named(path, weight) for path, weight in weights.items()]

    def table(self, task: str | None = None) -> Table:
        """The rows of a task, or else those to train on."""
        from rltrials.integrations.dataset.rows import read_table

        file = self.test_files()[task] if task and self.test else self.train
        return read_table(self._found(file), self.prompt_column)

    def _found(self, file: str) -> Path:
        return required_file(file, self.plan_folder, "environment")
