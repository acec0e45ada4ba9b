import os
import shutil
import socket
import struct
import subprocess
import sys
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rltrials.errors import UserError
from rltrials_studies.code import fork_server, seccomp
from rltrials_studies.code.sandbox import OPT_IN, Limits, Outcome, Sandbox, SandboxError, read_reply
from rltrials_studies.code.tasks import Case, same

ATOMS = st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e300, 1e300)
PLAIN = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(inner) | st.tuples(inner, inner) | st.sets(ATOMS) | st.dictionaries(ATOMS, inner)
    ),
    max_leaves=8,
)


def run(sandbox, body, *arguments, **limits):
    code = "def f(*given):\n" + textwrap.indent(body, "    ")
    return sandbox.run(code, "f", [arguments], Limits(**limits))


@pytest.fixture(scope="module", params=["as found", "without bubblewrap"])
def each_sandbox(request, sandbox):
    """Seccomp has to hold by itself, since bubblewrap is often absent."""
    if request.param == "as found":
        yield sandbox
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        alone = Sandbox()
    with alone:
        assert alone.protection == "seccomp"
        yield alone


@given(PLAIN)
@pytest.mark.slow
def test_a_plain_value_keeps_its_types_through_the_sandbox_and_through_text(sandbox, value):
    (outcome,) = run(sandbox, "return given[0]", value).outcomes
    assert outcome.error is None and outcome.value == value and same(outcome.value, value)
    assert same(Case.parse(Case((value,), value).text("f"), "f").expected, value)


@pytest.mark.parametrize(
    ("body", "limits", "stop"),
    [
        ("while True: pass", {"cpu_seconds": 0.05}, "cpu"),
        (
            "while True:\n try:\n  while True: pass\n except BaseException: pass",
            {"cpu_seconds": 0.05},
            "cpu",
        ),
        ("while True: print('x' * 1000)", {"cpu_seconds": 0.05}, "cpu"),
        ("return len(bytes(2**30))", {}, "memory"),
        ("kept = []\nwhile True: kept.append(bytes(2**24))", {"cpu_seconds": 10}, "memory"),
        ("return 'x' * 10**6", {}, "output"),
        ("import os\nwhile True: os.write(3, b'x' * 4096)", {}, "output"),
        (
            "import _thread\nlock = _thread.allocate_lock()\nlock.acquire()\nlock.acquire()",
            {"wall_seconds": 0.1},
            "wall",
        ),
        ("import os\nos._exit(0)", {}, "crash"),
    ],
)
def test_a_runaway_is_stopped_and_the_next_run_is_unharmed(each_sandbox, body, limits, stop):
    execution = run(each_sandbox, body, **limits)
    assert execution.stop == stop
    assert execution.outcomes == (Outcome(error=f"stopped: {stop}"),)
    assert run(each_sandbox, "return 7").outcomes == (Outcome(7),)


@pytest.mark.parametrize(
    "body",
    [
        "import os\nos.fork() or os._exit(0)",
        "import signal\nsignal.setitimer(signal.ITIMER_PROF, 0)",
        "import signal\nsignal.signal(signal.SIGPROF, signal.SIG_IGN)",
    ],
)
def test_code_can_neither_fork_nor_lift_its_cpu_limit(each_sandbox, body):
    assert "Operation not permitted" in run(each_sandbox, body).outcomes[0].error


@pytest.mark.parametrize(
    "action", ["open(given[0], 'w').write('new')", "open(given[0]).read()", "os.remove(given[0])"]
)
def test_a_file_is_out_of_reach(each_sandbox, tmp_path, action):
    file = tmp_path / "mine.txt"
    file.write_text("old")
    (outcome,) = run(each_sandbox, f"import os\nreturn {action}", str(file)).outcomes
    assert outcome.error.startswith("PermissionError") and file.read_text() == "old"


def test_a_loopback_server_is_out_of_reach(each_sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        body = "import socket\nsocket.socket().connect(given[0])"
        (outcome,) = run(each_sandbox, body, server.getsockname()).outcomes
        assert outcome.error.startswith("PermissionError")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_run_inherits_nothing_from_an_earlier_one_or_from_the_job(sandbox, monkeypatch):
    monkeypatch.setenv("A_SECRET", "1")
    look = (
        "import math, os, random\nmath.runs = getattr(math, 'runs', 0) + 1\n"
        "return math.runs, 'A_SECRET' in os.environ, random.random(), list(set('abcdefgh'))"
    )
    with Sandbox() as other:
        first, second, third = (run(box, look).outcomes[0].value for box in (other, other, sandbox))
    assert first == second == third and first[:2] == (1, False)


def test_calls_before_a_stop_keep_their_values(sandbox):
    code = "def f(n):\n    while n == 2: pass\n    return 6 // n"
    outcomes = sandbox.run(code, "f", [[0], [1], [2], [3]], Limits(0.05)).outcomes
    assert outcomes[0].error.startswith("ZeroDivisionError")
    assert outcomes[1:] == (Outcome(6), *[Outcome(error="stopped: cpu")] * 2)


@pytest.mark.parametrize(
    "line", [b"\xff", b"[" * 10**5, b'["value", {}]', b'["value", ["set", ["list"]]]', b"[]"]
)
def test_a_garbled_reply_is_a_crash(line):
    execution = read_reply(b'["value", null]\n' + line + b"\n", 1, None, 0)
    assert execution.stop == "crash" and execution.outcomes[0].error


def test_without_seccomp_it_runs_only_on_request(sandbox, monkeypatch):
    monkeypatch.setattr(seccomp, "program", lambda: b"")
    monkeypatch.delenv(OPT_IN, raising=False)
    with pytest.raises(UserError, match=f"cannot be confined.*{OPT_IN}=1"):
        Sandbox()
    monkeypatch.setenv(OPT_IN, "1")
    with Sandbox() as unprotected:
        assert "seccomp" not in unprotected.protection
        assert run(unprotected, "return 7").outcomes == (Outcome(7),)


@pytest.mark.parametrize(
    ("program", "complaint"),
    [
        (struct.pack("HBBI", seccomp.RETURN, 0, 0, seccomp.ALLOW), "could open files, make sock"),
        (b"\xff" * 8, "could not set its limits or its seccomp filter"),
    ],
)
def test_the_self_check_finds_a_filter_that_does_not_work(sandbox, monkeypatch, program, complaint):
    monkeypatch.setattr(seccomp, "program", lambda: program)
    monkeypatch.delenv(OPT_IN, raising=False)
    with pytest.raises(UserError, match=complaint):
        Sandbox()


def test_a_bubblewrap_that_cannot_start_is_reported(sandbox, monkeypatch, tmp_path, caplog):
    (tmp_path / "bwrap").write_text(f"#!{shutil.which('sh')}\necho no namespaces >&2\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with Sandbox() as started:
        assert started.protection == "seccomp" and "no namespaces" in caplog.text


def test_a_server_that_has_gone_is_an_error_and_no_verdict(sandbox):
    with Sandbox() as closed:
        pass
    with pytest.raises(SandboxError):
        run(closed, "return 7")


def test_memory_is_watched_where_no_limit_is_enforced():
    code = """
        import os, runpy, sys
        if os.fork():  # As the server does. Until then, the peak memory is that of pytest.
            sys.exit(os.wait()[1])
        runpy.run_path(sys.argv[1])["watch_memory"](2**27)
        hoard = []
        try:
            while len(hoard) < 1000:
                hoard.append(os.urandom(2**20))  # The kernel does nearly all of this work.
        finally:
            print(len(hoard))
    """
    words = [sys.executable, "-c", textwrap.dedent(code), fork_server.__file__]
    done = subprocess.run(words, capture_output=True)
    assert done.stderr.endswith(b"MemoryError\n") and 64 < int(done.stdout) < 256
