"""What a paper calls a study, and where it keeps the study's files."""

from pathlib import Path

from rltrials.errors import UserError
from rltrials.storage.manifest import Manifest
from rltrials.study.study import Study


def paper_name(study: Study) -> str:
    """What a paper calls the study. An exploratory one must not pass for the registered one."""
    return f"{study.plan.study}-exploratory" if study.plan.exploratory else study.plan.study


def destination(study: Study) -> Path | None:
    """The study's own folder within the one that the plan's `paper` names."""
    if study.plan.paper is None:
        return None
    folder = study.plan.paper.expanduser() / paper_name(study)
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise UserError(f"paper: {nearest} is a file. Name the folder of your paper.")
    if folder.resolve().is_relative_to(study.paths.folder.resolve()):
        raise UserError(
            f"paper: {folder} lies among the study's results. Name the folder of your paper."
        )
    if (manifest := Manifest.of(folder)).owner:
        manifest.require_owner(paper_name(study), f"paper: {folder}", "folder")
    return folder


def outdated_copies(study: Study) -> list[str]:
    """A warning for each paper that holds other results than this protocol's."""
    places = {study.summaries.paper: ""}
    for paper in sorted(study.papers()):
        places[paper / paper_name(study)] = f" with `--config paper={paper}`"
    warnings = []
    for place, setting in places.items():
        manifest = Manifest.of(place)
        if manifest.files and manifest.protocol != study.protocol_key:
            cause = "the plan has changed since it was written"
            cause = cause if manifest.protocol else "edited files in it still hold earlier results"
            warnings.append(
                f"{place} is OUT OF DATE, as {cause}. Ask for the target `paper`{setting}, which "
                "names any file that you must move first, or delete it."
            )
    return warnings
