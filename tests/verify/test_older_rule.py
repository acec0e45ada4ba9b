"""`verify` repeats no verdict that an earlier release may have got wrong."""

import runpy
from pathlib import Path

from rltrials.verify.folder import verify

unpack = runpy.run_path(str(Path(__file__).parents[1] / "release/common.py"))["unpack"]


def test_scores_that_were_read_from_logs_get_no_verdict_until_they_are_read_again(tmp_path):
    findings = verify(unpack("format-2/overshoot", tmp_path) / "results/overshoot")
    assert not findings.faults
    assert findings.results[-1].startswith("H1 has no verdict until the study is run again")
