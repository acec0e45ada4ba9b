"""Snakemake as `./run` and `rltrials run` start it: on all cores, quietly, reading plans safely."""

import atexit
import gc
import sys
from contextlib import nullcontext
from pathlib import Path

from rltrials.api.settings.yaml_reader import require_plain_yaml, split_setting
from rltrials.errors import UserError, exit_on_user_error, warnings_last
from rltrials.workflow.bundle import BUNDLE, snakefile


def main(arguments: list[str]) -> None:
    # Imports and the DAG make many objects and little garbage. Looking for it took a third of the
    # time of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from rltrials.workflow.snakemake_adapter import parse_arguments, run_snakemake

    for flags in (("--config", "-C"), ("--configfile", "--configfiles")):
        arguments = _gathered(arguments, flags)
    given = parse_arguments(arguments)
    with exit_on_user_error():
        for entry in given.config or ():
            split_setting(entry)
        # Snakemake reads these first, with no limits and no word on where a fault is.
        for file in given.configfile or ():
            if Path(file).suffix not in (".yaml", ".yml", ".json") and not Path(file).is_file():
                raise UserError(f"{file} is not a plan file. Put targets before --configfile.")
            require_plain_yaml(Path(file))
    # By name, since a `profiles/default` in the user's folder would take the place of ours.
    defaults = (
        [] if given.workflow_profile else ["--workflow-profile", f"{BUNDLE}/profiles/default"]
    )
    if given.cores is None and given.jobs is None and not given.profile:
        defaults += ["--cores", "all"]
    quiet = not (given.verbose or given.printshellcmds or given.quiet is not None)
    if given.dryrun:  # Its listing is wanted, and not Snakemake's debugging output.
        arguments = [word for word in arguments if word != "--verbose"]
    with warnings_last() if given.dryrun else nullcontext():
        # The defaults go first, and a flag ends their list of values.
        run_snakemake([*defaults, "--snakefile", snakefile(), *arguments], quiet, given.dryrun)


def _gathered(arguments: list[str], flags: tuple[str, ...]) -> list[str]:
    """With all values of a repeated flag after its first use. Snakemake would keep the last."""
    before: list[str] = []
    values: list[str] = []
    after: list[str] = []
    seen = collecting = False
    for word in arguments:
        flag, _, value = word.partition("=")
        if flag in flags:
            seen = collecting = True
            values += [value] if value else []
        elif collecting and not word.startswith("-"):
            values.append(word)
        else:
            collecting = False
            (after if seen else before).append(word)
    return [*before, flags[0], *values, *after] if seen else arguments


if __name__ == "__main__":
    main(sys.argv[1:])
