"""What holds for every bundled environment and learner."""

import subprocess
import sys


def test_no_factory_imports_a_heavy_library():
    code = (
        "import sys\nfrom rltrials.plan import kinds\n"
        "[kinds.model_of(role, it) for role in kinds.ROLES for it in kinds.installed(role)]\n"
        "assert not {'torch', 'pyboy', 'transformers', 'websockets'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
