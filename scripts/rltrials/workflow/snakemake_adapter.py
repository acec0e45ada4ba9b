"""All that rltrials uses of Snakemake beyond what it documents. Its major version is pinned."""

import logging
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import snakemake.cli
from snakemake.common import NOTHING_TO_BE_DONE_MSG
from snakemake.logging import logger
from snakemake_interface_logger_plugins.common import LogEvent

# The functions that narrate Snakemake's routine, for which we show a progress line instead.
_NARRATORS = {"execute_workflow", "execute", "schedule", "progress", "logfile_hint"}


class Snakemake:
    """The arguments are the Snakefile's globals of those names."""

    def __init__(self, workflow: Any, rules: Any) -> None:
        self._workflow, self._rules = workflow, rules
        self.is_controller: bool = workflow.is_main_process
        """False where a cluster job parses the Snakefile again."""
        self.is_module = not workflow.modifier.is_main_snakefile()

    def command_line(self) -> tuple[list[Path], dict[str, Any]]:
        """The values of `--configfile` and of `--config`."""
        given = self._workflow.config_settings
        return list(given.configfiles), dict(given.config)

    def importer(self) -> tuple[Path, list[Path]]:
        """The main Snakefile, and the config files that it has read."""
        return Path(self._workflow.main_snakefile), list(map(Path, self._workflow.configfiles))

    @property
    def on_cluster(self) -> bool:
        return self._workflow.non_local_exec

    @property
    def uses_conda(self) -> bool:
        return "conda" in map(str, self._workflow.deployment_settings.deployment_method)

    @property
    def targets(self) -> list[Path]:
        return list(map(Path, self._workflow.dag_settings.targets))

    @property
    def offered_gpus(self) -> int | None:
        """The N of `--resources gpu=N`."""
        offer = self._workflow.global_resources.get("gpu").value
        return None if offer is None else int(offer)

    def will_run(self, *names: str) -> bool:
        """Whether these rules have jobs to do, whatever the importer of a module calls them."""
        rules = [getattr(self._rules, name).rule for name in names]
        return any(job.rule in rules for job in self._workflow.dag.needrun_jobs())

    def force(self, name: str) -> None:
        self._workflow.dag.forcerules.add(getattr(self._rules, name).rule)

    def add_handler(self, event: str, ours: Callable[[], None]) -> None:
        """Snakemake leaves a module's handlers to its importer, who need not know of ours."""
        theirs = getattr(self._workflow, f"_on{event}")

        def both(log: Any) -> None:
            ours()
            theirs(log)

        setattr(self._workflow, f"_on{event}", both)


def parse_arguments(arguments: list[str]) -> Namespace:
    return snakemake.cli.get_argument_parser().parse_args(arguments)


def run_snakemake(arguments: list[str], quiet: bool) -> None:
    if quiet:
        logger.addFilter(_is_worth_showing)
    snakemake.cli.main(["--quiet", "rules", "host"] * quiet + arguments)


def _is_worth_showing(record: logging.LogRecord) -> bool:
    event = getattr(record, "event", None)
    return (
        record.levelno > logging.INFO
        or (record.funcName not in _NARRATORS and event != LogEvent.JOB_FINISHED)
        or event == LogEvent.RUN_INFO
        or record.msg == NOTHING_TO_BE_DONE_MSG
        or isinstance(sys.exception(), KeyboardInterrupt)
    )
