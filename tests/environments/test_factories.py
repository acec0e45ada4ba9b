"""What holds for every bundled environment and learner."""

import pickle
import subprocess
import sys

import pytest

from rltrials.environments.registry import ENVIRONMENTS
from rltrials.learners.registry import LEARNERS
from rltrials.plan.kinds import build_environment

REQUIRED = {
    "gymnasium": {"id": "CartPole-v1"},
    "openenv": {"url": "http://127.0.0.1:8000", "name": "a", "prompt": "a", "action": "a"},
}


@pytest.mark.parametrize("kind", ENVIRONMENTS)
def test_an_environment_that_the_release_pickled_loads(kind):
    environment = build_environment({"kind": kind, **REQUIRED.get(kind, {})}, {}, "environment")
    today = pickle.dumps(environment, protocol=0)
    released = today.replace(b".factory\n", b".settings\n")
    assert released != today and pickle.loads(released) == environment


def test_the_released_blocks_of_gymnasium_load():
    modules = {"Task": "gymnasium.parts", "Wrapper": "gymnasium.parts", "Reported": "reported"}
    for name, module in modules.items():
        path = f"crltrials.environments.{module}\n{name}\n."
        assert pickle.loads(path.encode()).__name__ == name


def test_no_factory_imports_a_heavy_library():
    code = (
        "import pkgutil, sys\n"
        f"list(map(pkgutil.resolve_name, {[*ENVIRONMENTS.values(), *LEARNERS.values()]}))\n"
        "assert not {'torch', 'pyboy', 'transformers', 'websockets'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
