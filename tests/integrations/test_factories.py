"""What holds for every bundled environment and learner."""

import subprocess
import sys

from rltrials.integrations.environments import ENVIRONMENTS
from rltrials.integrations.learners import LEARNERS


def test_no_factory_imports_a_heavy_library():
    code = (
        "import pkgutil, sys\n"
        f"list(map(pkgutil.resolve_name, {[*ENVIRONMENTS.values(), *LEARNERS.values()]}))\n"
        "assert not {'torch', 'pyboy', 'transformers', 'websockets'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
