"""Write the archives and the JSON files here. Run it only with the released commit, 2b36a57:

    RELEASE/.venv/bin/python tests/release/write.py RELEASE [PART]...

Written by later code, they would prove nothing. If a test fails, mend the code.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import yaml
from common import COMMAND, ENVIRONMENT, HERE, actions, cli, names, table

WORK = Path("/tmp/study")  # Frozen plans record their folder, so it is a neutral one.
PLANS = yaml.safe_load((HERE / "plans/plans.yaml").read_text())


def begin(name):
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    plan = {"study": name} | PLANS["all"] | PLANS[name]
    (folder / "plan.yaml").write_text(text := yaml.safe_dump(plan, sort_keys=False))
    for source in HERE.glob("plans/*.py"):
        if f"{source.stem}:" in text:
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

    for file in folder.glob("results/**/attempts/**/*.json"):
        if "host" in (record := json.loads(file.read_text())):
            time_ns = file.stat().st_mtime_ns
            file.write_text(json.dumps(record | {"host": "somewhere"}, indent=2) + "\n")
            os.utime(file, ns=(time_ns, time_ns))
    with tarfile.open(HERE / f"{folder.name}.tar.xz", "w:xz") as archive:
        archive.add(folder, ".", filter=neutral)


def pin(name, content):
    (HERE / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")


def finished():
    folder = begin("finished")
    (folder / "prize.txt").write_text("2\n")
    cli(folder, "register", "plan.yaml")
    cli(folder, "run", "plan.yaml", "results/finished/scores.csv")
    plan = folder / "plan.yaml"
    plan.write_text(plan.read_text().replace("episodes: 4", "episodes: 6"))
    cli(folder, "amend", "plan.yaml", "--why", "Four episodes were too few")
    cli(folder, "run", "plan.yaml")
    pack(folder)


def killed(name):
    folder = begin(name)
    results = Path("results", name)
    runs = [results / Path(n).parent for n in names("plan.yaml", folder) if n.startswith("runs/")]
    for run in runs:
        command = [COMMAND, "run", "plan.yaml", run / "trained.json"]
        process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, start_new_session=True)
        half = PLANS[name]["budget"] / 2
        while not any(int(file.stem) >= half for file in (folder / run).glob("*/[0-9]*.ckpt")):
            assert process.poll() is None, f"{run} ended before it was killed"
            time.sleep(0.002)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        # Only the newest is read, and the others would double the size.
        for old in sorted((folder / run).glob("*/[0-9]*.ckpt"), key=lambda f: int(f.stem))[:-1]:
            old.unlink()
    pack(folder)

    if name in ("table", "lantern", "tasks"):
        cli(folder, "run", "plan.yaml", results / "scores.csv")
    if name == "table":
        values = next((folder / runs[0]).glob("snapshots/*/values.json")).read_text()
        pin(name, {"scores": table(folder / results / "scores.csv"), "values": values})
    if name in ("lantern", "tasks"):
        export = WORK / f"{name}-export"
        shutil.rmtree(export, ignore_errors=True)
        cli(folder, "publish", runs[0], "--out", export)
        pack(export)
        pin(export.name, {"actions": actions(export)})


def bundled(release):
    folder = WORK / "examples"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(release / "examples", folder / "examples")
    pack(folder)
    pinned = {}
    for pattern in ("config.yaml", "studies/*.yaml", "examples/*/plan.yaml"):
        for plan in sorted(release.glob(pattern)):
            if plan.parent.name == "openenv":  # Even a listing asks its server.
                continue
            study = yaml.safe_load(plan.read_text())["study"]
            file = plan.with_name(f"{study}.registration.json")
            entry = json.loads(file.read_text()) if file.exists() else None
            name = plan.relative_to(release)
            pinned[str(name)] = {
                "registration": entry and [e["hash"] for e in [entry, *entry["deviations"]]],
                "names": names(
                    plan, folder / name.parent if name.parts[0] == "examples" else folder
                ),
            }
    pin("names", pinned)


if __name__ == "__main__":
    release, *parts = sys.argv[1:]
    for part in parts or ["names", *list(PLANS)[1:]]:
        if part == "names":
            bundled(Path(release).resolve())
        elif part == "finished":
            finished()
        else:
            killed(part)
