#!/usr/bin/env bash
# Make .venv, or bring it up to date with the pins. `install.sh dev` adds the tools of ./check.
set -euo pipefail
cd -P "$(dirname "$0")/.."

# An environment holds absolute paths, so a moved checkout needs a new one.
if [[ -f .venv/home && "$(cat .venv/home)" != "$PWD" ]]; then
    rm -rf .venv
fi

stamp=".venv/installed${1:+-$1}"
wanted="$(cat pyproject.toml constraints.txt envs/*.txt | cksum)"
if [[ -f "$stamp" && "$(cat "$stamp")" == "$wanted" ]]; then
    exit
fi

python="${PYTHON:-python3}"
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "Error: rltrials needs Python 3.11 or newer. Name one: PYTHON=python3.12 ./run" >&2
    exit 1
fi
echo "Installing rltrials into .venv. The first time, this takes a few minutes." >&2
[[ -x .venv/bin/pip ]] || "$python" -m venv .venv
echo "$PWD" > .venv/home
install() {
    if ! "$1/bin/python" -m pip install --no-compile "${@:2}" > "$1/install.log" 2>&1; then
        tail -n 20 "$1/install.log" >&2
        echo "Error: the installation failed. All of pip's output is in $1/install.log." >&2
        exit 1
    fi
}
# The server that tests play against. It and transformers need different versions of tomlkit.
if [[ "${1:-}" == dev ]]; then
    "$python" -m venv .venv/openenv
    install .venv/openenv -r envs/openenv-server.txt
    # Tests run scripts in an environment of their own, as users do.
    "$python" -m venv .venv/script-libraries
    install .venv/script-libraries -r envs/script-libraries.txt
fi &
install .venv -c constraints.txt -e ".${1:+[$1]}"
wait $!
# pip would compile on one core. Some packages ship files that are not valid Python.
.venv/bin/python -m compileall -qq -j 0 .venv/lib > /dev/null 2>&1 || true
echo "$wanted" | tee .venv/installed > "$stamp"
