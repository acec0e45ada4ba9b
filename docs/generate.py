"""Write plan.schema.json and the generated pages of docs/reference/. Run it after a change."""

import json
from pathlib import Path

from generators import commands, python_api, settings

from rltrials.plan.schema import plan_schema

ROOT = Path(__file__).parents[1]
NOTICE = "<!-- Written by docs/generate.py from the docstrings. -->"
PAGES = {
    "plan": settings.plan_page,
    "game-spec": settings.game_spec_page,
    "commands": commands.page,
    "python": python_api.page,
}


def generated_files() -> dict[Path, str]:
    files = {ROOT / "plan.schema.json": json.dumps(plan_schema(), indent=1) + "\n"}
    for name, page in PAGES.items():
        title, *blocks = filter(None, page())
        files[ROOT / f"docs/reference/{name}.md"] = "\n\n".join([title, NOTICE, *blocks]) + "\n"
    return files


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text)
