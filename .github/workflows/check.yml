name: check

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # Debian, for its Chromium and schedulers. The cluster and sandbox tests make namespaces.
    container:
      image: python:3.11-bookworm
      options: --privileged
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v6
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - name: Install the system packages, and run ./check
        run: .ci/run

  macos:
    runs-on: macos-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Run a small form of the default study
        run: |
          ./run --config exploratory=true 'seeds=[1, 2]' stages=null budget=2048 'evaluation={episodes: 2}'
      - name: Verify it
        run: .venv/bin/rltrials verify results/lantern-memory/exploratory
      - name: Run the quick tests that need no Linux
        run: |
          scripts/install.sh dev
          .venv/bin/pytest -n auto -m "not slow" tests/{analysis,plan,storage}
          RLTRIALS_SIMULATE=1 .venv/bin/pytest -m accelerator
