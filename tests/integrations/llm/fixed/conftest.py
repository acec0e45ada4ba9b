import json
import runpy
import threading
from pathlib import Path

import pytest

REWARDS = """
def correct(completions, answer, **kwargs):
    return [float(text == whole.split("#### ")[1]) for text, whole in zip(completions, answer)]

def letters(completions, **kwargs):
    return [sum(map(str.isalpha, text)) for text in completions]
"""
KEY, PATH = "q7Zx01kfPw93LmTe", "tenant-8f3a61c2"


@pytest.fixture
def adder(monkeypatch):
    with runpy.run_path(str(Path(__file__).with_name("adder.py")))["Adder"]() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("ADDER_URL", f"http://127.0.0.1:{server.server_port}/{PATH}/v1")
        monkeypatch.setenv("ADDER_PASS_ON", KEY)
        server.secrets = KEY, PATH
        yield server
        server.shutdown()


@pytest.fixture
def quiz(lab):
    """A plan of two served models on 40 rows like GSM8K's, whose sums are 1 to 40."""
    rows = (
        {"question": f"Ann has {n} pens and buys 1. How many?", "answer": f"{n}+1\n#### {n + 1}"}
        for n in range(40)
    )
    (lab.folder / "test.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    (lab.folder / "marks.py").write_text(REWARDS)
    lab.plan = {
        "study": "tiny",
        "environment": {
            "kind": "dataset",
            "test": "test.jsonl",
            "columns": {"prompt": "question"},
            "system_prompt": "Give the number.",
            "rewards": {"marks:correct": 1, "marks:letters": 0},
        },
        "learner": {"kind": "server", "url_variable": "ADDER_URL"},
        "arms": {name: {"learner": {"model": f"upto-{n}"}} for name, n in (("a", 30), ("b", 15))},
        "metric": "correct",
    }
    lab.edit()
    return lab
