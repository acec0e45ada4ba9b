import pytest

from rltrials.api.fingerprints import Reads, fingerprint, reads

TOOL = 'def add(a, b=1):\n    """Adds two numbers."""\n    return f"{a + b:>3} in all"\n'


def alike(first, second):
    one, other = (fingerprint(text.encode(), reads(text.encode())) for text in (first, second))
    return one == other


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            TOOL,
            "# Sums.\n\ndef add(\n  a,\n  b = 0x1,\n):\n  return (f'{a+b:>3}' ' in all') # Ok",
        ),
        ('class A:\n    """Nothing."""', "class A: pass"),
        (
            'class Args:\n    rate: float = 1e-3\n    """Help."""',
            "class Args:\n rate:float = .001",
        ),
    ],
)
def test_comments_docstrings_and_layout_do_not_count(first, second):
    assert alike(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("x = 1", "x = 1.0"),
        ("x = 0", "x = False"),
        ("x = ''", "x = None"),
        ("x = 'a b'", "x = 'a  b'"),
        ("if a:\n b\nc", "if a:\n b\n c"),
        ("f(g(a), b)", "f(g(a, b))"),
        ("x[a:]", "x[:a]"),
        ("f'{a=}'", "f'{a = }'"),
        ("#!/usr/bin/python2\nx", "#!/usr/bin/python3\nx"),
        ("# /// script\n# dependencies = ['a']\n# ///", "# /// script\n# dependencies = []\n# ///"),
        ("print 'no Python 3'", "print 'no Python 3'  # At all."),
    ],
)
def test_all_else_counts(first, second):
    assert not alike(first, second)


@pytest.mark.parametrize(
    ("use", "read"),
    [
        ("argparse.ArgumentParser(description=__doc__.strip())", Reads.CODE),
        ("tyro.cli(add, description=add.__doc__)", Reads.CODE),
        ("print(ask(add.__doc__))", Reads.DOCSTRINGS),
        ("cli(prompt=__doc__)", Reads.DOCSTRINGS),
        ("Tool(description=add.__doc__)", Reads.DOCSTRINGS),
        ("getattr(add, '__doc__')", Reads.DOCSTRINGS),
        ("print(play(inspect.getdoc(add)))", Reads.DOCSTRINGS),
        ("from transformers.utils import get_json_schema as schema", Reads.DOCSTRINGS),
        ("GRPOTrainer(tools=[add])", Reads.DOCSTRINGS),
        ("task = inspect.getsource(add)", Reads.TEXT),
    ],
)
def test_text_that_the_program_reads_counts(use, read):
    program = TOOL + use
    assert alike(program, program.replace("Adds", "Sums")) == (read < Reads.DOCSTRINGS)
    assert alike(program, f"{program}  # A comment.") == (read < Reads.TEXT)


def test_a_fingerprint_never_changes():
    """Registrations hold it, so it must be the same in every release and under every Python."""
    assert fingerprint(TOOL.encode(), Reads.CODE) == "5eb28fb4ad800867"
