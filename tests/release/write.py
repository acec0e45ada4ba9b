"""Write the archives and the JSON files of a format. Only that format's released commit can:

    PYTHONPATH=RELEASE/scripts python tests/release/write.py [PART]...

RELEASE is a clean checkout of one of `COMMITS`. Written by later code, the files would prove
nothing. If a test fails, mend the code.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from functools import partial
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase

import yaml
from common import (
    COMMAND,
    ENVIRONMENT,
    HERE,
    actions,
    budget_of,
    cli,
    names,
    summaries,
    table,
    unpack,
)

import rltrials

COMMITS = {"2b36a57": 1, "abbcc52": 2}
WORK = Path("/tmp/study")  # Frozen plans record their folder, so it is a neutral one.
EXPORTED = {("lantern", 1), ("tasks", 1), ("lantern", 2)}
PLANS = yaml.safe_load((HERE / "plans/plans.yaml").read_text())
RELEASE = Path(rltrials.__file__).resolve().parents[2]


def released_format():
    def git(*arguments):
        return subprocess.check_output(["git", "-C", RELEASE, *arguments], text=True)

    commit = git("rev-parse", "HEAD")[:7]
    if commit not in COMMITS or git("status", "--porcelain"):
        sys.exit(f"{RELEASE} is not a clean checkout of {' or '.join(COMMITS)}.")
    return COMMITS[commit]


FORMAT = released_format()
OUT = HERE / f"format-{FORMAT}"


def restart_under_neutral_names():
    """Hashes cover the host's name and pickles hold paths, so neither can be replaced later."""
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir()
    (WORK / "release").symlink_to(RELEASE)
    (WORK / "venv").symlink_to(sys.prefix)
    (WORK / "site").mkdir()
    (WORK / "site/sitecustomize.py").write_text(
        "import socket\nsocket.gethostname = lambda: 'somewhere'\n"
    )
    python, path = WORK / "venv/bin/python", f"{WORK}/release/scripts:{WORK}/site"
    os.execve(python, [python, *sys.argv], os.environ | {"PYTHONPATH": path})


def begin(name):
    folder = WORK / name
    folder.mkdir()
    given = {"study": name} | PLANS["all"] | PLANS[name]
    plan = {key: value for key, value in given.items() if value is not None}
    (folder / "plan.yaml").write_text(text := yaml.safe_dump(plan, sort_keys=False))
    for source in HERE.glob("plans/*.py"):
        if re.search(rf"{source.stem}(:\w|\.py)", text):
            shutil.copy(source, folder)
    if "./model" in text:
        tiny_model(folder / "model")
    return folder


def tiny_model(folder):
    import tokenizers
    import transformers

    alphabet = ["<end>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    core = tokenizers.Tokenizer(tokenizers.models.BPE({t: i for i, t in enumerate(alphabet)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}<end>{% endfor %}assistant: "
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<end>", pad_token="<end>", chat_template=template
    ).save_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1}
    tokens = {"vocab_size": len(alphabet), "bos_token_id": None, "eos_token_id": 0}
    config = transformers.LlamaConfig(num_attention_heads=2, **sizes, **tokens)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


def pack(folder):
    def neutral(member):
        parts = Path(member.name).parts
        # Of Snakemake's own files, only these decide what it runs again.
        cache = parts[:1] == (".snakemake",) and parts[1:2] not in [
            (),
            ("metadata",),
            ("incomplete",),
        ]
        if cache or "__pycache__" in parts:
            return None
        if member.name.endswith((".log", ".controller")):
            member.size = 0
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(OUT / f"{folder.name}.tar.xz", "w:xz") as archive:
        archive.add(folder, ".", filter=neutral)


def pin(name, content):
    (OUT / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def finish(folder, *targets):
    """Without `targets` there are no figures, which would be most of the archive."""
    cli(folder, "run", "plan.yaml", *(targets or summaries(folder.name)))
    pack(folder)


def registered(name, *targets, inputs=lambda folder: None):
    inputs(folder := begin(name))
    cli(folder, "register", "plan.yaml")
    finish(folder, *targets)


def their_logs(folder):
    for seed in "1234":
        (run := folder / "theirs" / seed).mkdir(parents=True)
        script = [sys.executable, folder / "made_up.py", "--seed", seed, "--budget", "1000"]
        subprocess.run(script, cwd=run, check=True)


def questions(folder):
    for name, topics in {"train": "abcd", "test": "wxyz"}.items():
        rows = [
            {"prompt": f"Write {topic} in {case}.", "topic": topic, "letters": letters}
            for topic in topics
            for case, letters in {
                "lower case": ascii_lowercase,
                "capitals": ascii_uppercase,
            }.items()
        ]
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def finished(name):
    folder = begin(name)
    (folder / "prize.txt").write_text("2\n")
    cli(folder, "register", "plan.yaml")
    cli(folder, "run", "plan.yaml", "results/finished/scores.csv")
    edit(folder / "plan.yaml", "episodes: 4", "episodes: 6")
    cli(folder, "amend", "plan.yaml", "--why", "Four episodes were too few")
    finish(folder, "all")


def staged(name):
    folder = begin(name)
    cli(folder, "register", "plan.yaml")
    cli(folder, "run", "plan.yaml", "results/staged/scores.csv")
    edit(folder / "made_up.py", "dice", "generator")
    cli(folder, "keep", "plan.yaml", "--why", "Renamed a variable")
    edit(folder / "plan.yaml", "margin: 5", "margin: 4")
    cli(folder, "amend", "plan.yaml", "--why", "The margin was too wide")
    finish(folder, "all", "paper")


def upgraded(name):
    """A study of format 1 that this release has summarised again."""
    finish(unpack(f"format-1/{name}", WORK / name))


def kill(folder, run, step):
    def saved():
        return sorted((folder / run).glob("*/[0-9]*.ckpt"), key=lambda file: int(file.stem))

    command = [*COMMAND, "run", "plan.yaml", run / "trained.json"]
    process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, start_new_session=True)
    while not any(int(file.stem) >= step for file in saved()):
        assert process.poll() is None, f"{run} ended before it was killed"
        time.sleep(0.002)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    # Only the newest is read, and the others would double the size.
    for old in saved()[:-1]:
        old.unlink()
        shutil.rmtree(old.with_suffix(""), ignore_errors=True)


def killed(name):
    folder = begin(name)
    results = Path("results", name)
    runs = [results / Path(n).parent for n in names("plan.yaml", folder) if n.startswith("runs/")]
    for run in runs:
        kill(folder, run, budget_of(run.parent.name, PLANS["all"] | PLANS[name]) / 2)
    pack(folder)

    exports = {f"{name}-export": runs[0]} if (name, FORMAT) in EXPORTED else {}
    if name == "control":
        exports = {f"{run.parent.name}-export": run for run in runs}
    if exports or name == "table":
        cli(folder, "run", "plan.yaml", results / "scores.csv")
    if name == "table":
        values = next((folder / runs[0]).glob("snapshots/*/values.json")).read_text()
        pin(name, {"scores": table(folder / results / "scores.csv"), "values": values})
    for export, run in exports.items():
        cli(folder, "publish", run, "--out", WORK / export)
        pack(WORK / export)
        pin(export, {"actions": actions(WORK / export)})


def bundled(part):
    folder = WORK / "examples"
    shutil.copytree(RELEASE / "examples", folder / "examples")
    pack(folder)
    earlier = [json.loads((HERE / f"format-{n}/names.json").read_text()) for n in range(1, FORMAT)]
    pinned = {}
    for pattern in ("config.yaml", "studies/*.yaml", "examples/*/plan.yaml"):
        for plan in sorted(RELEASE.glob(pattern)):
            if plan.parent.name in ("openenv", "trl"):  # They need a server, and a user's data.
                continue
            study = yaml.safe_load(plan.read_text())["study"]
            file = plan.with_name(f"{study}.registration.json")
            entry = json.loads(file.read_text()) if file.exists() else None
            name = plan.relative_to(RELEASE)
            pinned[str(name)] = {
                "registration": entry and [e["hash"] for e in [entry, *entry["deviations"]]],
                "names": names(
                    plan, folder / name.parent if name.parts[0] == "examples" else folder
                ),
            }
    new = {name: pins for name, pins in pinned.items() if all(e.get(name) != pins for e in earlier)}
    pin(part, new)


PARTS = {
    1: {
        "names": bundled,
        "finished": finished,
        **dict.fromkeys(["table", "lantern", "tasks", "text", "review"], killed),
    },
    2: {
        "names": bundled,
        "staged": staged,
        "finished": upgraded,
        "imported": partial(registered, inputs=their_logs),
        "dataset": partial(registered, inputs=questions),
        "diverged": lambda name: registered(name, "all"),
        **dict.fromkeys(
            ["suite", "diverged-at-a-look", "copies", "overshoot", "secret"], registered
        ),
        **dict.fromkeys(["table", "control", "text", "lantern"], killed),
        **dict.fromkeys(["board", "bugs", "functions", "mujoco"], killed),
    },
}[FORMAT]

if __name__ == "__main__":
    if not Path(sys.executable).is_relative_to(WORK):
        restart_under_neutral_names()
    for part in sys.argv[1:] or PARTS:
        PARTS[part](part)
    shutil.rmtree(WORK)
