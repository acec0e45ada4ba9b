import os

from rltrials.workflow.keep_awake import keep_awake


def test_sleep_is_held_off_until_the_controller_is_gone(tmp_path, monkeypatch):
    """Test machines have no login manager, so a script stands in for the inhibitor."""
    inhibitor = tmp_path / "caffeinate"
    inhibitor.write_text(f'#!/bin/sh\necho "$@" >> "{tmp_path}/calls"\nshift\nexec "$@"\n')
    inhibitor.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    held = keep_awake()
    assert held.poll() is None
    held.stdin.close()  # As the controller's death does.
    assert held.wait(60) == 0
    assert (tmp_path / "calls").read_text() == "-i true\n-i cat\n"
