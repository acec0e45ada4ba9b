"""All that rltrials uses of Snakemake beyond what it documents. Its major version is pinned."""

import logging
import math
import os
import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

import snakemake.cli
import snakemake.common
import snakemake.rules
from snakemake.common import NOTHING_TO_BE_DONE_MSG
from snakemake.io import _IOFile, flag, is_flagged
from snakemake.jobs import Job
from snakemake.logging import logger
from snakemake_interface_logger_plugins.common import LogEvent

from rltrials.workflow.snakemake_batches import Policy, SharedJobs
from rltrials.workflow.snakemake_executors import mend_qsub, mend_slurm, pass_on_variables
from rltrials.workflow.snakemake_rounds import ShortRounds

# The functions that narrate Snakemake's routine, for which we show our own progress instead.
_NARRATORS = {
    *("execute_workflow", "execute", "schedule", "progress", "logfile_hint", "_build_dag"),
    *("log_metadata_info", "log_workflow_runtime", "log_info", "update_checkpoint_dependencies"),
}
# The controller's own account of a failure takes the place of these.
_FAILURE_NOTICES = (
    "CalledProcessError in",
    "Exiting because a job execution failed",
    "At least one job did not complete successfully",
)
_summaries: list[Callable[[], None]] = []
# Snakemake tells a cluster's jobs nothing of `--resources`.
_OFFERED_GPUS = "RLTRIALS_OFFERED_GPUS"


class Snakemake:
    """The arguments are the Snakefile's globals of those names."""

    def __init__(self, workflow: Any, rules: Any) -> None:
        self._workflow, self._rules = workflow, rules
        self.is_controller: bool = workflow.is_main_process
        """False where a cluster job parses the Snakefile again."""
        self.is_module = not workflow.modifier.is_main_snakefile()
        self.is_dry_run: bool = workflow.output_settings.dryrun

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
    def executes(self) -> bool:
        """False in a dry run or a listing. Like `on_cluster`, it is known only by `before_dag`."""
        return self._workflow.executor_plugin is not None and not self._workflow.dryrun

    @property
    def scheduler(self) -> str:
        """`slurm`, `lsf`, `qsub`, or the name of another executor."""
        plugin = self._workflow.executor_plugin
        return "qsub" if self.qsub_command else plugin.name if plugin else "local"

    @property
    def qsub_command(self) -> str | None:
        """That of `cluster-generic`, if it submits to PBS or Grid Engine."""
        command = self._executor_setting("submit_cmd")
        return command if re.search(r"(^|[\s/])qsub(\s|$)", command) else None

    def in_slurm_arrays(self, names: Iterable[str]) -> bool:
        asked = re.split(r"[,;\s]+", self._executor_setting("array_jobs"))
        return "all" in asked or any(getattr(self._rules, it).rule.name in asked for it in names)

    def _executor_setting(self, name: str) -> str:
        return getattr(self._workflow.executor_settings, name, None) or ""

    @property
    def shares_files(self) -> bool:
        storage = self._workflow.storage_settings
        shared = {str(usage) for usage in storage.shared_fs_usage}
        return {"input-output", "sources"} <= shared and not storage.default_storage_provider

    @property
    def deployment_methods(self) -> set[str]:
        return set(map(str, self._workflow.deployment_settings.deployment_method))

    @property
    def targets(self) -> list[Path]:
        return list(map(Path, self._workflow.dag_settings.targets))

    @property
    def offered_gpus(self) -> int | None:
        """The N of `--resources gpu=N`."""
        return self.total("gpu") if self.is_controller else int(os.environ.get(_OFFERED_GPUS, 0))

    def total(self, resource: str) -> int | None:
        value = self._workflow.global_resources.get(resource).value
        return None if value is None else int(value)

    def set_total(self, resource: str, value: int) -> None:
        """As `--resources` does. A job that asks for more gets all of it."""
        self._workflow.register_resource(resource, value)

    def before_dag(self, ours: Callable[[], None]) -> None:
        """`on_cluster` is not known yet while the Snakefile is read, but it is by then."""
        theirs = self._workflow._build_dag

        def both() -> None:
            ours()
            theirs()

        self._workflow._build_dag = both

    def before_work_in(self, folder: Path, ours: Callable[[], None]) -> None:
        """If a job is to write there, and before Snakemake refuses a protected output itself."""
        dag = self._workflow.dag
        theirs = dag.check_jobs

        async def both() -> None:
            outputs = (Path(file) for job in dag.needrun_jobs() for file in job.output)
            if any(file.is_relative_to(folder) for file in outputs):
                ours()
            await theirs()

        dag.check_jobs = both

    def before_removal(self, ours: Callable[[Path], None]) -> None:
        """Snakemake deletes an output before its job, after a failure, and when it is asked to."""
        theirs = _IOFile.remove

        async def both(file: Any, *arguments: Any, **options: Any) -> None:
            ours(Path(file))
            await theirs(file, *arguments, **options)

        _IOFile.remove = both

    def will_run(self, *names: str) -> bool:
        """Whether these rules have jobs to do, whatever the importer of a module calls them."""
        rules = [getattr(self._rules, name).rule for name in names]
        return any(job.rule in rules for job in self._workflow.dag.needrun_jobs())

    def jobs_to_do(self) -> Counter[str]:
        """By rule."""
        return Counter(job.rule.name for job in self._workflow.dag.needrun_jobs())

    def outputs_to_make(self, rule: str) -> set[Path]:
        jobs = (job for job in self._workflow.dag.needrun_jobs() if job.rule.name == rule)
        return {Path(file) for job in jobs for file in job.output}

    def replace_job_table(self, summary: Callable[[], None]) -> None:
        """Where `run_snakemake` is quiet."""
        _summaries[:] = [summary]

    def share_jobs(self, names: Iterable[str], policy: Policy) -> None:
        """From the `onstart` handler on, one job of these rules may do the work of several."""
        rules = {getattr(self._rules, name).rule: name for name in names}
        SharedJobs(self._workflow, rules, policy).install()

    def ready_executor(self) -> None:
        """On a cluster, once the controller has set all that its jobs must inherit."""
        executor = self._workflow.scheduler._executor
        os.environ[_OFFERED_GPUS] = str(self.offered_gpus or 0)
        pass_on_variables(executor)
        if self.scheduler == "slurm":
            mend_slurm(executor)
        elif self.scheduler == "qsub" and not self._executor_setting("status_cmd"):
            mend_qsub(executor)

    def shorten_rounds(self) -> None:
        """Once jobs are about to run."""
        ShortRounds(self._workflow.scheduler).install()

    def force(self, name: str) -> None:
        self._workflow.dag.forcerules.add(getattr(self._rules, name).rule)

    def add_handler(self, event: str, ours: Callable[[], None]) -> None:
        """Snakemake leaves a module's handlers to its importer, who need not know of ours."""
        theirs = getattr(self._workflow, f"_on{event}")

        def both(log: Any) -> None:
            ours()
            theirs(log)

        setattr(self._workflow, f"_on{event}", both)


def kept(output: Path) -> str:
    """Mark an output as finished work, which Snakemake neither deletes nor finds too old.

    Its job must write it whole, and its path must hold a hash of all that decides it.

    `update()` would delete it if the job is killed just after writing it, and could bring back an
    old backup. With `ancient()` inputs, Snakemake can skip all that follows a repeated job.
    """
    _honour_kept()
    return flag(output, "kept")


@cache
def _honour_kept() -> None:
    remove, oldest_output = _IOFile.remove, Job.output_mintime.fget

    async def remove_unless_kept(file: Any, *arguments: Any, **options: Any) -> None:
        if not is_flagged(file, "kept"):
            await remove(file, *arguments, **options)

    async def output_mintime(job: Any) -> float | None:
        time = await oldest_output(job)
        return math.inf if time and any(is_flagged(file, "kept") for file in job.output) else time

    _IOFile.remove, Job.output_mintime = remove_unless_kept, property(output_mintime)


def parse_arguments(arguments: list[str]) -> Namespace:
    return snakemake.cli.get_argument_parser().parse_args(arguments)


def run_snakemake(arguments: list[str], quiet: bool, dry_run: bool) -> None:
    if quiet:
        logger.addFilter(_is_worth_showing)
        snakemake.cli.print = _print_unless_profiles  # It prints that line, and does not log it.
    _inspect_once()
    # With just these two, a dry run ends once it has counted its jobs.
    unwanted = ["rules", "progress"] if dry_run else ["rules", "host"]
    snakemake.cli.main(["--quiet", *unwanted, *arguments] if quiet else arguments)


def _inspect_once() -> None:
    """Snakemake would inspect each function of a rule anew, twice for every job."""
    theirs = snakemake.common.get_function_params
    remembered = lru_cache(1000)(theirs)

    def parameters(function: Any) -> Any:
        return (remembered if isinstance(function, FunctionType | MethodType) else theirs)(function)

    snakemake.common.get_function_params = snakemake.rules.get_function_params = parameters


def _print_unless_profiles(*values: object, **options: Any) -> None:
    if not (values and str(values[0]).endswith("for setting default command line arguments.")):
        print(*values, **options)


def _is_worth_showing(record: logging.LogRecord) -> bool:
    event = getattr(record, "event", None)
    if event == LogEvent.RUN_INFO and _summaries:
        _summaries.pop()()
    if event == LogEvent.JOB_ERROR:  # A job says itself why it failed, unless a cluster ended it.
        return bool(
            re.search("SLURM|LSF|cluster's job|jobscript", vars(record).get("rule_msg") or "")
        )
    if record.levelno > logging.INFO:
        return not any(text in record.getMessage() for text in _FAILURE_NOTICES)
    return (
        (record.funcName not in _NARRATORS and event != LogEvent.JOB_FINISHED)
        or record.msg == NOTHING_TO_BE_DONE_MSG
        or isinstance(sys.exception(), KeyboardInterrupt)
    )
