"""The options that say how to read logs. A refusal may advise any of them."""

from typing import Annotated

from typer import Option

from rltrials.importers.source import LogFlags

Columns = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=COLUMN,...",
        help="Columns with other names than usual, as arm=agent,step=frame.",
    ),
]
Where = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=VALUE", help="Use only such rows, as split=test. May be repeated."),
]
Header = Annotated[
    str | None,
    Option(
        metavar="NAME,...",
        help="Names for the columns of a table without any, or the levels of an array or of JSON.",
    ),
]
Final = Annotated[
    str | None,
    Option(help="A run's score: its `last` value, or its mean over the last `10%` of steps."),
]
Wide = Annotated[bool, Option("--wide", help="The table has a column for each arm.")]
RunNames = Annotated[
    str | None, Option(help="A pattern such as '{arm}_{seed}' for the runs in a table.")
]
CensoredAt = Annotated[
    float | None, Option(help="For a time to an event: the score of a blank or null.")
]
Step = Annotated[int | None, Option(min=0, help="Use no scores after this step.")]
Decimal = Annotated[str | None, Option(help="The decimal mark of a table that leaves it in doubt.")]
Score = Annotated[
    str | None, Option(help="`area` scores a run by the mean of its curve, and not by its end.")
]
Tasks = Annotated[
    str | None,
    Option(metavar="TASK,...", help="The tasks to pool: names, `training`, `held_out` or `all`."),
]
HeldOutTasks = Annotated[
    list[str] | None,
    Option(metavar="TASK", help="A task that no run trained on. May be repeated."),
]


def choices(score: str | None, tasks: str | None) -> dict[str, str]:
    """As keys of a plan's `analysis`."""
    return {key: given for key, given in {"score": score, "tasks": tasks}.items() if given}


def log_flags(paths: list[str], columns: list[str] | None, **options: object) -> LogFlags:
    options["columns"] = ",".join(columns) if columns else None
    return LogFlags.of(paths, **options)
