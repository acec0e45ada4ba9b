"""The report of a suite with long names, on paper and on a phone."""

import re
import shutil
import subprocess
import unicodedata
from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import pytest

from rltrials.report.html import page_parts
from rltrials.report.text.wording import compute_time, memory
from rltrials.report.text_table import TextTable
from rltrials.storage.stats import Stats
from rltrials.study.registration import register

OURS = "ppo_with_random_network_distillation_and_a_long_horizon"
UNBROKEN = "TheBaselineOfThePaperWithAllItsDefaultsAndNoSpaceInItsName"
ARMS = {
    OURS: {"mean": 80},
    UNBROKEN: {"mean": 60},
    "small_learning_rate": {"mean": 60.2},
    "large_learning_rate": {"mean": 40, "diverges": [2]},
    "no_entropy_bonus": {"mean": 79.9},
}
SUITE = {
    "ALE/MontezumaRevengeNoFrameskip-v5": {
        "environment": {"id": "dial:Dial"},
        "low": 0,
        "high": 100,
    },
    "large": {"environment": {"options": {"gain": 1e5}}, "low": 0, "high": 1e7, "budget": 6},
}
CLAIMS = [
    {"id": "H1", "arm": OURS, "beats": UNBROKEN},
    {"id": "H2", "arm": "small_learning_rate", "equivalent_to": UNBROKEN, "margin": 0.05},
    {"id": "H3", "arm": "large_learning_rate", "beats": "small_learning_rate"},
    {"id": "H4", "arm": OURS, "beats": "no_entropy_bonus"},
]
MARGIN = 16 / 25.4 * 72


@pytest.fixture(scope="module")
def report(new_lab, to_report):
    lab = new_lab()
    lab.write_dial(ARMS, suite=SUITE, seeds=[1, 2, 3, 4], hypotheses=CLAIMS, baselines=["random"])
    lab.edit(question="Does an exploration bonus help?", analysis={"resamples": 100})
    register(lab.plan_file, lab.grid())
    return to_report(
        replace(lab.study(), command=("rltrials", "run", "plan.yaml"))
    ).summaries.report


def squeezed(text):
    """Without the line breaks, and the marks of colour that the style sheet adds."""
    return re.sub(r"[\s\u25cf\u25cb]", "", unicodedata.normalize("NFKC", text))


def pages(pdf):
    """The width of each, and its words in the order of printing, each with its box."""
    listing = subprocess.check_output(["pdftotext", "-raw", "-bbox", pdf, "-"])
    for page in ElementTree.fromstring(listing).iterfind(".//{*}page"):
        width, height = float(page.get("width")), float(page.get("height"))
        words = [(word.text, *map(float, word.attrib.values())) for word in page]
        yield width, [word for word in words if word[2] < height - MARGIN]  # Not its number.


def overlap(one, other):
    """Lines of text may touch by a little."""
    across, down = (min(one[k + 2], other[k + 2]) - max(one[k], other[k]) for k in (1, 2))
    return across > 1 and down > 4


@pytest.mark.slow
@pytest.mark.parametrize(("paper", "millimetres"), [("A4", 210), ("Letter", 215.9)])
def test_all_is_printed_within_the_margins(report, browse, needs, tmp_path, paper, millimetres):
    needs(shutil.which("pdftotext"), "pdftotext")
    with browse(report) as page:
        assert page.locator("details:not([open]) table").count()
        assert page.locator("#tasks table").count() > 1
        wanted = page.locator("tr, .finding, .protocol").all_text_contents()
        page.pdf(path=tmp_path / "report.pdf", format=paper)

        # Chromium shrinks a page that is too wide, so the PDF alone would not show that.
        page.emulate_media(media="print")
        width = int((millimetres / 25.4 * 72 - 2 * MARGIN) * 96 / 72)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        ink = page.locator(".finding, h1").evaluate_all(
            "all => all.map(part => getComputedStyle(part).color.match(/\\d+/g).map(Number))"
        )
        assert len(ink) == len(CLAIMS) + 1 and all(sum(rgb) < 300 for rgb in ink)

    printed = list(pages(tmp_path / "report.pdf"))
    text = squeezed("".join(word[0] for _, words in printed for word in words))
    assert len(wanted) > 50 and [part for part in wanted if squeezed(part) not in text] == []
    for width, words in printed:
        assert all(MARGIN - 1 < left < right < width - MARGIN + 1 for _, left, _, right, _ in words)
        assert not [pair for pair in combinations(words, 2) if overlap(*pair)]


@pytest.mark.slow
def test_on_a_phone_a_table_scrolls_under_its_row_names(report, browse):
    with browse(report) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        table = page.locator("#tasks .table").first
        name, last = table.locator("tbody th").first, table.locator("td").last
        before = name.bounding_box()
        assert last.bounding_box()["x"] > 390
        table.evaluate("table => table.scrollLeft = table.scrollWidth")
        assert name.bounding_box() == before
        assert before["x"] + before["width"] < last.bounding_box()["x"] < 390


@pytest.mark.slow
def test_the_first_screen_has_the_answer_and_its_curves_and_no_verdict_comes_twice(report, browse):
    with browse(report) as page:
        page.set_viewport_size({"width": 1280, "height": 800})
        for part in (page.locator(".finding").first, page.locator("#sample_efficiency img")):
            assert (box := part.bounding_box())["y"] + box["height"] < 800
        text, stats = page.text_content("main"), Stats.read(report.with_name("stats.json"))
        findings = [entry.sentence.partition(" (")[0] for entry in stats.comparisons]
        assert list(map(text.count, findings)) == [1] * len(CLAIMS)
        assert "file is plan.yaml" in page.inner_text("#whereabouts")


def test_a_wide_table_is_split_evenly_and_loses_no_cell():
    row = ["name", *(f"{n:,}" for n in range(10**7, 10**7 + 9))]
    first, second = page_parts(TextTable.of([["Arm", *"abcdefghi"], row]))
    texts = [[cell.text for cell in part.rows[0]] for part in (first, second)]
    assert texts == [row[:6], ["name", *row[6:]]]


def test_a_wide_column_does_not_part_the_narrow_ones():
    parts = TextTable.of(["abcdef"]).split([2, 8, 2, 2, 2, 2], room=10)
    assert ["".join(cell.text for cell in part.header) for part in parts] == ["ab", "acdef"]


def test_costs_have_fitting_units():
    times = ["0.04 s", "59 s", "1.5 min", "1 h", "2,500 h"]
    assert list(map(compute_time, [0.04, 59, 90, 3600, 9e6])) == times
    assert list(map(memory, [0, 412, 81_250])) == ["n/a", "412 MB", "81.2 GB"]
