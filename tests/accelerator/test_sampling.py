import json
import subprocess
import sys
from pathlib import Path


def test_a_token_costs_at_most_two_waits_and_no_copy_of_the_vocabulary(model_folder, tmp_path):
    """With the prefix tree and with the padded pass, greedy and sampled."""
    script = Path(__file__).with_name("sampling.py")
    words = [sys.executable, script, tmp_path, model_folder(), model_folder("gpt2")]
    rows = [json.loads(line) for line in subprocess.check_output(words).splitlines()]
    assert len(rows) == 4
    for row in rows:
        assert row["same"] and 1 <= row["waits"] <= 2 and row["largest"] < 20, rows
