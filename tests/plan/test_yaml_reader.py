import pytest
from hypothesis import given
from hypothesis import strategies as st
from snakemake.cli import parse_config

from rltrials.api.settings.yaml_reader import MAX_CHARACTERS, parse_yaml, read_yaml, retyped
from rltrials.errors import UserError


@pytest.mark.parametrize(
    ("written", "meant"),
    [("1.0e6", 10**6), ("10_000_000", 10**7), ("10M", 10**7), ("50k", 50_000), ("0100", 100)],
)
def test_a_budget_is_the_number_meant(lab, written, meant):
    lab.plan_file.write_text(lab.plan_file.read_text().replace("budget: 128", f"budget: {written}"))
    assert lab.grid().plan.budget == meant


def test_a_rate_is_the_same_from_a_file_and_from_config(lab):
    lab.plan_file.write_text(lab.plan_file.read_text().replace("0.01", "1e-4"))
    arms = lab.grid(learner={"learning_rate": "1e-4"}).arms
    assert arms["slow"].learner == arms["fast"].learner
    assert arms["slow"].learner.learning_rate == 0.0001


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace(" ", "\xa0").encode(),
        lambda text: text.replace("\n", " \t\n\n").replace(": ", ":\t").encode(),
        lambda text: text.replace("seeds", "Seeds").replace("kind: ppo", "KIND: PPO").encode(),
        lambda text: text.replace("beats: slow", "beats: Slow").encode(),
    ],
)
def test_a_plan_as_people_save_it_is_the_same_plan(lab, resave):
    clean = lab.grid()
    lab.plan_file.write_bytes(resave(lab.plan_file.read_text()))
    assert list(lab.grid().runs) == list(clean.runs)
    assert lab.grid().plan.hypotheses == clean.plan.hypotheses


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_with_the_fix(tmp_path, encoding):
    (tmp_path / "plan.yaml").write_text("study: caf\xe9", encoding=encoding)
    with pytest.raises(UserError, match=r"plan\.yaml is not UTF-8\. Save it"):
        read_yaml(tmp_path / "plan.yaml")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("'x\xa0y \tz'", "x\xa0y \tz"),
        ("x\xa0y \tz\xa0# note", "x y z"),
        ("\xa01\u3000", 1),
        ("|  \n  x  \n  \ty\xa0z\t\n", "x\n\ty z\n"),
        (">\n  x  \n  y\n", "x y\n"),
    ],
)
def test_unseen_white_space_counts_only_in_quotes(written, meant):
    assert parse_yaml(f"a: {written}", "plan.yaml") == {"a": meant}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds: [1]\nbudget: 1\nseeds: [2]", "line 3: the key 'seeds' is already set on line 1"),
        ("a:\n\tb: 1", "line 2: indent with spaces"),
        ("My plan\nstudy: a", "line 2: .* title line with #"),
        ("learner: {gamma: 0,99}", "line 1: stray 99"),
        ("", "line 1: expected lines"),
        (BOMB, "limit of 100,000 values"),
        ("a: &a [*a]", "limit of 100,000 values"),
        ("a: " + "[" * 5000, "limit of 32 levels"),
        ("#" * (MAX_CHARACTERS + 1), "limit of 256 KiB"),
        ("a: !!python/name:os.getcwd", "line 1"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_ambiguous_or_endless_is_refused(tmp_path, text, message):
    (tmp_path / "plan.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_yaml(tmp_path / "plan.yaml")


def test_anchors_can_share_settings():
    assert parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", "")["b"] == {"x": 1, "y": 3}


@given(st.text(alphabet="ab01_x:-[]{},&*<!?|'\" \n.e", max_size=30))
def test_any_text_gives_a_mapping_or_a_message(text):
    try:
        assert isinstance(parse_yaml(text, "plan.yaml"), dict)
    except UserError as error:
        assert "plan.yaml" in str(error)


def test_config_values_get_back_the_types_that_snakemake_drops():
    given = parse_config(["environment={options: {slippery: false, size: 4, map: [a, 1e-3]}}"])
    options = {"slippery": False, "size": 4, "map": ["a", 0.001]}
    assert retyped(given) == {"environment": {"options": options}}


@pytest.mark.parametrize("space", ["\xa0", "\t"])
def test_a_space_that_snakemake_cannot_read_is_named_by_its_line(lab, space):
    lab.plan_file.write_text(f"study: x\nseeds:{space}[1]\nbudget: 1\n")
    assert "plan.yaml, line 2: Snakemake cannot read a no-break space" in lab.run(succeeds=False)
