"""A real `rltrials watch` in Chromium, from an empty folder to a study's end."""

import re
import signal
from contextlib import closing

import psutil
import pytest
from playwright.sync_api import expect

from rltrials.errors import UserError
from rltrials.jobs.attempt import AttemptRecorder
from rltrials.storage.curves import CurveWriter
from rltrials.storage.paths import RunKey
from rltrials.storage.runs import LiveState, write_live_state
from rltrials.study.study import Study

pytestmark = pytest.mark.slow

TEXT = "<script>x</script> &amp; 5% _a_ *b* $c$ :red[d]"
CLICK_DURING_A_REFRESH = """link => {
    const send = WebSocket.prototype.send;
    WebSocket.prototype.send = function (message) {
        WebSocket.prototype.send = send;
        send.call(this, message);
        for (const until = Date.now() + 700; Date.now() < until; );
        link.click();
    };
}"""


@pytest.fixture
def watch(lab, watching):
    with watching(lab.folder) as process:
        yield process


def test_the_dashboard_follows_a_study(lab, page, watch, write_stats):
    def view(name):
        page.get_by_role("radio", name=name).click()

    def shows(text):
        expect(page.get_by_text(text).first).to_be_visible()

    url = re.search(r"http\S+", watch.stdout.readline())[0]
    sockets = psutil.Process(watch.pid).net_connections()
    assert [(held.laddr.ip, held.status) for held in sockets] == [("127.0.0.1", "LISTEN")]
    health = f"{url}/_stcore/health"
    assert page.request.get(health).ok
    assert page.request.get(health, headers={"Origin": "http://127.0.0.1:1"}).status == 403
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(url)
    shows("No study has started")
    shows("run rltrials run PLAN in another terminal")
    assert not lab.results.parent.exists()

    # One run really trains. The other's files are written here, so that they grow on cue.
    environment = {"kind": "gameboy", "game": "lantern", "observation": "symbolic", "max_steps": 16}
    arms = {"slow": {}, "_fast_": {"learner": {"learning_rate": 0.01}}}
    lab.write_one_run(environment=environment, arms=arms, metric="progress", question=TEXT)
    lab.run(lab.run_folder().relative_to(lab.folder) / "trained.json")
    shows("There is no verdict before the study ends")
    shows(TEXT)
    expect(page.get_by_role("heading", name="Quest progress")).to_be_visible()
    view("Reward terms")
    shows("Reward: tile")
    view("Screens")
    expect(page.get_by_alt_text("The latest screen")).to_have_js_property("naturalWidth", 160)
    expect(page.get_by_role("row", name="money")).to_contain_text("3000")

    late = lab.run_paths("_fast_")
    write_live_state(late, 32, LiveState({"map": f"in {TEXT}"}, {("flag", f"got {TEXT}")}))
    shows(f"in {TEXT}")
    view("Reached")
    shows(f"got {TEXT}")
    view("Curves")
    with closing(CurveWriter(late.curve, 0)) as curve:
        curve.append({"step": 16, "progress": 0.5, TEXT: 1.25})
        # It is behind the other run, so only the chart's data changes, and not its axes.
        line = page.locator('.mark-line path[stroke="#D55E00"]').last
        for segments, step in enumerate([32, 48], start=1):
            curve.append({"step": step, "progress": 0.5})
            expect(line).to_have_attribute("d", re.compile(f"^[^L]+(L[^L]+){{{segments}}}$"))
        shows("training steps 43 to 48")
        page.get_by_role("combobox", name="Curve").fill("script")
        page.get_by_role("option", name=TEXT).click()
        row = page.get_by_role("row", name="_fast_")
        expect(row).to_contain_text("1.25")
        curve.append({"step": 64, TEXT: 7.75})
        expect(row).to_contain_text("7.75")
    expect(page.locator(".role-axis-title").filter(has_text="<script>").first).to_be_visible()

    failing = AttemptRecorder(late, "train", RunKey("_fast_", 1))
    with pytest.raises(UserError), failing.running():
        raise UserError(f"It said {TEXT}")
    shows(f"It said {TEXT}")
    before = lab.ages()
    Study(lab.plan_file, lab.grid(study="later"), None).freeze()
    view("Runs")
    expect(page.get_by_role("row", name="_fast_")).to_contain_text("failed")
    view("Curves")
    expect(page.get_by_role("heading", name=TEXT)).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download PDF").evaluate(CLICK_DURING_A_REFRESH)
    assert re.fullmatch(r"tiny-\w[\w.+-]*\.pdf", download.value.suggested_filename)
    assert download.value.path().read_bytes().startswith(b"%PDF")
    assert lab.ages() == before
    assert page.request.get(f"{url}/download/0/{download.value.suggested_filename}").status == 404

    write_stats(next(Study.stored(lab.results)))
    (lab.results / "report.html").write_text("The report")
    shows(f"its verdicts are in {lab.results / 'report.html'}")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the report").click()
    assert download.value.path().read_text() == "The report"
    page.get_by_role("combobox", name="Study").click()
    page.get_by_role("option", name="later").click()
    shows("No run has recorded an update yet")

    assert all(address.startswith((url, "blob:", "data:")) for address in asked), asked
    watch.send_signal(signal.SIGINT)
    assert (watch.communicate(timeout=120)[0], watch.returncode) == ("", 0)
