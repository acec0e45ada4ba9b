"""Makes a data set's episodes, and checks its files and reward functions."""

from __future__ import annotations

from collections.abc import Collection
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from rltrials.api.component import Site
from rltrials.api.environment import Environment, Metric, TextEnvironment
from rltrials.api.settings.base import digest
from rltrials.api.source_hashes import data_hash, source_hashes
from rltrials.api.user_code import import_from, required_file
from rltrials.errors import UserError, abridged
from rltrials.integrations.dataset import hub
from rltrials.integrations.dataset.settings import (
    Data,
    DatasetSettings,
    RewardSettings,
    as_data,
    reward_name,
)

if TYPE_CHECKING:
    from rltrials.api.text import TextEnv
    from rltrials.integrations.dataset.rewards import Reward
    from rltrials.integrations.dataset.rows import Table

TRAIN = "train"
"""The task of a data set without its test files, as tuning scores it."""


class Dataset(DatasetSettings, TextEnvironment):
    """Files of prompts and reward functions; a step is one prompt."""

    unhashed = ("train", "test", "group_by")
    presentation = ("train", "training_rewards", "prompt_column", "system_prompt", "group_by")
    payment = ("rewards",)
    evaluation_only = ("test",)

    kind: Literal["dataset"] = "dataset"

    def as_trained(self) -> Self:
        return self.model_copy(update={"test": (), "group_by": None})

    def tasks(self) -> list[str]:
        return list(self.tests()) or [TRAIN]

    def tasks_not_trained_on(self) -> list[str]:
        return list(self.tests())

    def metrics(self) -> dict[str, Metric]:
        names = map(reward_name, self.rewards)
        return {name: Metric(name.replace("_", " ").capitalize()) for name in names}

    def with_metrics(self, names: Collection[str]) -> Self:
        kept = {*names, *(name for name, it in self.all_rewards().items() if it.weight)}
        used = {key: it for key, it in self.rewards.items() if reward_name(key) in kept}
        return self.model_copy(update={"rewards": used})

    def playing(self, greedy: bool) -> dict[str, Any]:
        return self.model_dump(include={"prompt_column", "system_prompt"})

    def sources(self) -> dict[str, str]:
        commits = {
            f"{key}.commit": hub.commit(data, self.plan_folder) or ""
            for key, data in self._all_data().items()
            if data.hub
        }
        return self.used_sources() | commits

    def used_sources(self) -> dict[str, str]:
        hashes: dict[str, str] = {}
        for key, data in self._all_data().items():
            hashes[key] = data_hash(self._file(data))
            if part := data.model_dump(include={"where", "rows", "columns"}, exclude_defaults=True):
                hashes[f"{key}.rows"] = digest(part)
        modules = (str(it.function).partition(":")[0].strip() for it in self.all_rewards().values())
        code = source_hashes(self.plan_folder, *modules)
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
        if not isinstance(trained_on, Dataset) or not trained_on.train:
            return ""
        training, sentences = trained_on.table().rows, []
        title = as_data(trained_on.train).title
        for task, data in self.tests().items():
            rows = self.table(task).rows
            # A system message or tools that vary from row to row are part of the question.
            varies = len({row.context for row in rows}) > 1
            question = attrgetter("wording", "context") if varies else attrgetter("wording")
            trained = set(map(question, training))
            if seen := [row.place for row in rows if question(row) in trained]:
                sentences.append(
                    f"{len(seen):,} of the {len(rows):,} prompts of {data.title} are also in "
                    f"{title} ({abridged(seen, 20, ', ')} of the test file)."
                )
        return " ".join(sentences)

    def check(self, site: Site) -> None:
        for task in (None, *self.tests()) if self.train else self.tests():
            for reward in self._rewards(self.all_rewards()):
                reward.check(self.table(task))

    def check_training(self) -> None:
        self._data(None)

    def fetch(self) -> None:
        for data in self._all_data().values():
            if data.hub:
                hub.fetch(data, self.plan_folder)

    def make(self, site: Site, task: str | None = None) -> TextEnv:
        from rltrials.integrations.dataset.env import QuestionEnv, TrainingEnv

        if task is None:
            return TrainingEnv(self.table(), self.reward_functions())
        return QuestionEnv(self.table(task), self._rewards(self.all_rewards()))

    def reward_functions(self) -> list[Reward]:
        """Those that training is rewarded by, each with its `name`, `function` and `weight`."""
        return self._rewards(self.rewards_of_training())

    def _rewards(self, rewards: dict[str, RewardSettings]) -> list[Reward]:
        from rltrials.integrations.dataset.rewards import Reward

        import_from(self.plan_folder)
        return [Reward.named(name, settings) for name, settings in rewards.items()]

    def table(self, task: str | None = None) -> Table:
        """The rows of a task, or else those to train on."""
        from rltrials.integrations.dataset.rows import read_table

        data = self._data(task)
        columns = {"prompt": self.prompt_column} | self.columns | data.columns
        return read_table(
            self._file(data), data.model_copy(update={"columns": columns}), self.system_prompt
        )

    def _data(self, task: str | None) -> Data:
        if task and self.test:
            return self.tests()[task]
        if not self.train:
            raise UserError("environment.train: training needs prompts. Give a file of them.")
        return as_data(self.train)

    def _all_data(self) -> dict[str, Data]:
        train = {"train": as_data(self.train)} if self.train else {}
        return train | {f"test.{task}": data for task, data in self.tests().items()}

    def _file(self, data: Data) -> Path:
        if data.file:
            return required_file(data.file, self.plan_folder, "environment")
        return hub.fetched(data, self.plan_folder)
