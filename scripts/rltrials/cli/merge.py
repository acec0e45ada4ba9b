"""`rltrials merge`."""

from pathlib import Path
from typing import Annotated

import typer

from rltrials.errors import warn
from rltrials.storage.paths import StudyPaths
from rltrials.words import counted


def merge(
    source: Annotated[
        Path, typer.Argument(metavar="FROM", help="A study's folder from another machine.")
    ],
    target: Annotated[
        Path, typer.Argument(metavar="INTO", help="The same study's here, such as results/STUDY.")
    ],
) -> None:
    """Add the runs that another machine made to a study's folder."""
    from rltrials.study import merging

    merged = merging.merge(StudyPaths(source), StudyPaths(target))
    print(f"Copied {counted(len(merged.added), 'run')} into {target}.")
    if merged.repeated:
        print(f"Both machines had made {counted(len(merged.repeated), 'run')}. Each counts once.")
    for name in merged.differing:
        warn(f"{name} has other results in {source}. Those in {target} count.")
    print("Run the whole plan to finish the study. Its report will name any run that differed.")
