"""Where the Snakefile, the profiles and the plans lie: in the wheel, or in a checkout."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from rltrials.api import plugins
from rltrials.api.settings.base import digest
from rltrials.storage.files import write_text

_PACKAGE = Path(__file__).parents[1]
BUNDLE = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]


def snakefile() -> str:
    """The workflow's Snakefile, for the `module` statement of your own."""
    return str(BUNDLE / "Snakefile")


def packages_alone() -> Path:
    """A folder with rltrials and the packages that add to it, and none of their dependencies.

    A job in a conda environment imports from it, and so finds the same entry points and code.
    """
    links, texts = {"rltrials": str(_PACKAGE)}, {}
    for top, package in plugins.providers().items():
        if spec := find_spec(top):
            place = next(iter(spec.submodule_search_locations or ()), str(spec.origin))
            links[Path(place).name] = place
        info = f"{package.name.replace('-', '_')}-{package.version}.dist-info"
        texts[f"{info}/METADATA"] = f"Name: {package.name}\nVersion: {package.version}\n"
        texts[f"{info}/entry_points.txt"] = package.read_text("entry_points.txt") or ""
    folder = Path(".snakemake", f"rltrials-{digest([links, texts])}").absolute()
    folder.mkdir(parents=True, exist_ok=True)
    for name, place in links.items():
        with suppress(FileExistsError):
            (folder / name).symlink_to(place)
    for name, text in texts.items():
        if not (folder / name).exists():
            write_text(folder / name, text)
    return folder
