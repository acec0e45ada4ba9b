"""Data as it is published: its own columns, a system prompt, some of its rows, and the Hub."""

import hashlib
import io
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pyarrow.parquet
import pytest

from rltrials.api.text import Answer, Prompt
from rltrials.errors import UserError
from rltrials.study.comparability import withheld
from rltrials.workflow.preflight import check_components

ROWS = [
    {"Question": f"{a}+1", "sum": a + 1, "odd": bool(a % 2), "level": a // 4} for a in range(12)
]
MAKERS = """
def near(completions, answer, within, **kwargs):
    return [float(abs(int(it) - right) <= within) for it, right in zip(completions, answer)]
def shorter_than(limit):
    return lambda completions, **kwargs: [float(len(it) < limit) for it in completions]
class Constant:
    def __init__(self, value=3): self.value = value
    def __call__(self, completions, **kwargs): return [self.value] * len(completions)
"""


@pytest.fixture
def published(sums):
    (sums.folder / "all.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    (sums.folder / "makers.py").write_text(MAKERS)
    sums.edit(
        environment={
            "train": {"file": "all.jsonl", "rows": "[:4]"},
            "test": {"file": "all.jsonl", "rows": "[4:]"},
            "columns": {"prompt": "Question", "answer": "sum"},
        }
    )
    return sums


def asked(environment, task=None):
    return [int(row.prompt.user.partition("+")[0]) for row in environment.table(task).rows]


def test_columns_and_a_system_prompt_reach_the_model_and_the_rewards(published):
    published.edit(environment={"system_prompt": "Add."})
    check_components(published.study())
    grid = published.grid()
    env = grid.environment.make(None, "all")
    assert env.reset(seed=0)[0] == Prompt("4+1", system="Add.")
    assert env.step(Answer("5"))[4]["metrics"] == {"correct": 1, "tidy": 1}
    published.edit(arms={"taught": {"environment": {"system_prompt": "Sum."}}})
    assert published.grid().baselines["base"].environment.system_prompt == "Sum."


def test_arms_may_differ_in_their_prompts_but_not_in_their_answers(published):
    claim = {"id": "H1", "arm": "taught", "beats": "other"}
    for own, fair in [({"system_prompt": "Add."}, True), ({"columns": {"answer": "level"}}, False)]:
        grid = published.grid(arms={"other": {"environment": own}}, hypotheses=[claim])
        assert bool(withheld(grid)) != fair


def test_rows_are_chosen_by_value_and_then_by_place(published):
    cells = [ROWS[0].keys(), *(row.values() for row in ROWS)]
    (published.folder / "all.csv").write_text("\n".join(",".join(map(str, it)) for it in cells))
    tests = [
        {"file": "all.csv", "where": {"odd": True, "level": [1, 2]}, "rows": "1:", "task": "odd"},
        {"file": "all.jsonl", "rows": "[-6::3]"},
    ]
    environment = published.grid(environment={"test": tests}).environment
    assert environment.tasks() == ["all", "odd"]
    assert [asked(environment, it) for it in (None, "all", "odd")] == [
        [0, 1, 2, 3],
        [6, 9],
        [7, 9, 11],
    ]


def test_other_rows_retrain_or_evaluate_again(published):
    before = published.grid()
    trained = published.grid(environment={"train": {"rows": "[:3]"}})
    tested = published.grid(environment={"test": {"rows": "[5:]"}})
    assert trained.runs.keys() != before.runs.keys() == tested.runs.keys()
    assert tested.evaluation_key != before.evaluation_key


def test_both_names_of_the_prompts_column_give_the_same_runs(published):
    before = published.grid()
    published.plan["environment"] |= {"columns": {"answer": "sum"}, "prompt_column": "Question"}
    published.edit()
    assert published.grid().runs.keys() == before.runs.keys()


def test_reward_functions_take_options(published):
    rewards = {
        "makers:near": {"options": {"within": 1}},
        "far": {"function": "makers:near", "weight": 0.5, "options": {"within": 20}},
        "makers:shorter_than": {"weight": 0, "options": {"limit": 2}},
        "makers:Constant": 0,
    }
    published.plan["environment"]["rewards"] = rewards
    published.edit(metric="near")
    env = published.grid().environment.make(None, "all")
    env.reset(seed=0)
    _, reward, *_, info = env.step(Answer("12"))
    assert info["metrics"] == {"near": 0, "far": 1, "shorter_than": 0, "constant": 3}
    assert (reward, env.step(Answer("6"))[1]) == (0.5, 1.5)
    wider = published.grid(environment={"rewards": {"far": {"options": {"within": 30}}}})
    assert wider.runs.keys() != published.grid().runs.keys()


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"train": None}, "Arm taught: environment.train: training needs prompts"),
        ({"train": {"rows": "[:6]"}}, "2 of the 8 prompts of all.jsonl are also in"),
        ({"train": {"rows": "[:20]"}}, "rows that it lacks. 12 are left"),
        ({"train": {"rows": 4}}, "environment.train: rows: 4 is no slice"),
        ({"train": {"split": "train"}}, "are for `hub`"),
        ({"train": {"where": {"levle": 0}}}, "no column 'levle'.*Did you mean 'level'"),
        ({"train": {"where": {"level": [0, 7]}}}, "the level '7', which no row"),
        ({"test": [{"hub": "https://example.org/a/b", "split": "test"}]}, "and no address"),
        ({"test": [{"hub": "me/sums"}]}, "test.0: split: say which part"),
        ({"columns": {"answer": "Sum"}}, "line 5: there is no column 'Sum'"),
        ({"prompt_column": "Question"}, "mean the same"),
        ({"rewards": {"pupil:tidy": {"options": {"strict": 1}}}}, "has no argument 'strict'"),
        ({"rewards": {"pupil:correct": {"options": {"answer": 1}}}}, "'answer' from the data"),
        ({"rewards": {"pupil:tidy": {"wieght": 1}}}, "Did you mean 'weight'"),
        ({"rewards": {"makers:shorter_than": {"options": {"limt": 1}}}}, "argument 'limt'"),
    ],
)
def test_faults_are_refused_before_any_job(published, changes, fault):
    published.edit(environment=changes)
    with pytest.raises(UserError, match=fault):
        check_components(published.study())


def test_a_system_prompt_replaces_no_message_of_the_data(sums):
    chat = [{"role": "system", "content": "Add."}, {"role": "user", "content": "1+1"}]
    (sums.folder / "train.jsonl").write_text(json.dumps({"prompt": chat, "answer": 2}))
    with pytest.raises(UserError, match="line 1: the prompt has a system message already"):
        check_components(sums.study(environment={"system_prompt": "Sum."}))


CARD = b"""---
configs:
- config_name: main
  data_files:
  - {split: train, path: main/train-*}
  - {split: test, path: main/test-*}
---
"""


class Hub(BaseHTTPRequestHandler):
    """The part of the Hub's protocol that `load_dataset` uses, for the data set me/sums."""

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.asked.append(path)
        found = re.fullmatch(r"(?:/api)?/datasets/me/sums(?:/([\w-]+)/(\w+)/?(.*))?", path)
        if not found:
            return self.answer({}, 404, "RepoNotFound")
        verb, revision, name = found.groups()
        self.commit = list(hub.commits)[-1] if revision in (None, "main") else revision
        files = hub.commits[self.commit]
        entries = [{"type": "directory", "path": "main", "oid": "0"}] + [
            {"type": "file", "path": file, "size": len(it), "oid": "0"}
            for file, it in files.items()
        ]
        if verb == "paths-info":
            body = unquote(self.rfile.read(int(self.headers["Content-Length"])).decode())
            return self.answer([it for it in entries if f"={it['path']}&" in f"{body}&"])
        if verb == "tree":
            return self.answer([it for it in entries if it["path"].rpartition("/")[0] == name])
        if verb != "resolve":
            return self.answer({"id": "me/sums", "sha": self.commit})
        return self.answer(files[name]) if name in files else self.answer({}, 404, "EntryNotFound")

    do_HEAD = do_POST = do_GET

    def answer(self, content, status=200, error=""):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", getattr(self, "commit", ""))
        self.send_header("X-Error-Code", error)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def files_of(train, test):
    files = {"README.md": CARD}
    for split, rows in (("train", train), ("test", test)):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), content := io.BytesIO())
        files[f"main/{split}-00000-of-00001.parquet"] = content.getvalue()
    return files


@pytest.fixture
def hub(tmp_path, monkeypatch):
    pytest.importorskip("datasets")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.commits = [], {"a" * 40: files_of(ROWS[:6], ROWS[6:])}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        yield server
        server.shutdown()


@pytest.mark.slow
def test_a_hub_data_set_is_fetched_once_and_stays_at_its_commit(published, hub):
    source = {"hub": "me/sums", "name": "main"}
    published.plan["environment"] |= {
        "train": source | {"split": "train[:4]"},
        "test": source | {"split": "test"},
    }
    published.edit(seeds=[1], hypotheses=[])
    assert "Run `rltrials prepare`" in published.run("--dry-run", succeeds=False)
    assert hub.asked == []

    assert "taught,1,test,4" in published.scores()
    before = published.grid()
    assert asked(before.environment) == [0, 1, 2, 3]
    assert before.environment.sources()["test.test.commit"] == "a" * 40
    sent = published.results.glob("code/*/hub-data/**/*.*")
    assert [it.name for it in sent] == ["main.commit"]

    # A colleague has the pin but not the rows, and the data set has changed since.
    hub.commits["b" * 40] = files_of(ROWS[6:], ROWS[:6])
    for file in published.folder.glob("hub-data/me/sums/*/*.jsonl"):
        file.unlink()
    missing = json.dumps({"test": [source | {"split": "test"}, source | {"split": "tset"}]})
    told = published.cli(
        "prepare", "plan.yaml", "--config", f"environment={missing}", succeeds=False
    )
    assert re.search(r"Could not fetch me/sums \(tset\): .*'train', 'test'", told)
    hub.asked.clear()
    published.cli("prepare", "plan.yaml")
    assert hub.asked == []
    after = published.grid()
    assert (after.runs.keys(), after.evaluation_key) == (before.runs.keys(), before.evaluation_key)
