"""A study's answers in Chromium, after its code and its data are gone."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

OWN = Path(__file__).parents[2] / "integrations/dataset"


def test_answers_are_filtered_and_stay_text(lab, finish, watching, page, monkeypatch, tmp_path):
    monkeypatch.setenv("WRITTEN", str(tmp_path / "written"))
    code = [Path(shutil.copy(OWN / name, lab.folder)) for name in ("writer.py", "pupil.py")]
    rows = [{"prompt": f"{a}+1", "answer": a + 1, "<i>kind</i>": "<u>sum</u>"} for a in range(31)]
    for name, own in (("train", rows[30:]), ("test", rows[:30])):
        (lab.folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, own)))
    files = {"train": "train.jsonl", "test": "test.jsonl"}
    lab.write_one_run(
        environment={"kind": "dataset", "rewards": "pupil:correct", **files},
        learner={"kind": "writer:Writer", "marks_up": True},
        baselines=["base"],
        budget=4,
        snapshots=1,
        evaluation={},
        metric="correct",
        analysis={"resamples": 100},
    )
    finish(lab)
    for file in code:
        file.write_text("raise SystemExit('The code was run.')")

    with watching(lab.folder, "plan.yaml", refresh=3600) as process:
        page.goto(re.search(r"http\S+", process.stdout.readline())[0] + "?view=Answers")
        view = page.locator(".st-key-Answers")
        expect(view).to_contain_text("30 of 30 questions")
        expect(view.locator(".rl-question")).to_have_count(10)
        lab.edit(budget=8)
        page.get_by_text("Arms disagree", exact=True).click()
        expect(view).to_contain_text("5 of 30 questions")
        expect(page.locator(".rl-warning")).to_contain_text("with other settings of budget")
        right, wrong = view.locator(".rl-question").first.locator(".rl-answer").all()
        expect(right).to_have_text("3")
        expect(wrong).to_contain_text("<script>alert(1)</script><img src=x> **b** $c$ :red[d]")
        expect(view.locator(".rl-data").first).to_contain_text("<i>kind</i> <u>sum</u>")
        assert right.bounding_box()["y"] == wrong.bounding_box()["y"]
        assert not view.locator(".rl-question").locator("script, img, i, u, .katex").count()

        with page.expect_download() as download:
            view.get_by_text("Download CSV").click()
        with download.value.path().open(encoding="utf-8-sig", newline="") as file:
            answers = [row["answer"] for row in csv.DictReader(file)]
        assert len(answers) == 10 and answers[-1].startswith("'=HYPERLINK")

        page.get_by_text("Arms disagree", exact=True).click()
        page.get_by_text("Truncated", exact=True).click()
        expect(view).to_contain_text("28 of 30 questions")
        view.get_by_role("spinbutton").fill("3")
        page.keyboard.press("Enter")
        expect(view.locator(".rl-question")).to_have_count(8)
