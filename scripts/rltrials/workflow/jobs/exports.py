"""The jobs that hand a finished study over: to a paper, and as model cards."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from rltrials.errors import warn
from rltrials.export.manifest import sync_folder
from rltrials.export.paper.destination import destination, paper_name
from rltrials.plan.study import Study


def paper(study: Study) -> None:
    from rltrials.export.paper.documents import write_paper

    copy = destination(study)
    _deliver(study, write_paper, study.summaries.paper, *([copy] if copy else []))


def cards(study: Study) -> None:
    from rltrials.export.model_card import write_cards

    _deliver(study, write_cards, study.summaries.cards)


def _deliver(study: Study, write: Callable[[Study, Path], None], *targets: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write(study, Path(scratch))
        for target in targets:
            for warning in sync_folder(
                Path(scratch), target, paper_name(study), study.protocol_key
            ):
                warn(warning)
            print(f"Wrote {target}", file=sys.stderr)
