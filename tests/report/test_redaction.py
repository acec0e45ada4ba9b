"""What leaves a study holds nothing local."""

from rltrials.report.redaction import redact, redact_command, redact_text


def test_settings_lose_paths_addresses_and_credentials():
    kept = {"model": "user/name", "max_new_tokens": 8, "id": "ALE/Pong-v5", "lead": "/no_think"}
    local = {"game": "/home/ada b/game.yaml", "files": ["~/x/y.jsonl"], "at": "ws://lab-7:80/a"}
    options = {"api_key": "s3cret", "host": "lab-7"}
    assert redact(kept | local | {"options": options}) == kept | {
        "game": "game.yaml",
        "files": ["y.jsonl"],
        "at": "(withheld)",
        "options": {"api_key": "(withheld)", "host": "(withheld)"},
    }
    prose = "Moved /data/ada/a.gb and/or (~/b/c.gb) to http://me:pw@lab-7/x, 1/2 done."
    assert redact_text(prose) == "Moved a.gb and/or (c.gb) to (withheld), 1/2 done."


def test_a_command_keeps_its_plan_and_loses_its_secrets():
    start = ["rltrials", "run", "studies/my/plan.yaml", "--config", "seeds=[1, 2]", "study=a"]
    given = 'environment={"options": {"api_key": "s3cret", "data": "/home/ada/d.csv"}}'
    shared = 'environment={"options": {"api_key": "(withheld)", "data": "d.csv"}}'
    assert redact_command([*start, given]) == [*start, shared]
    assert redact_command(start[:3]) == start[:3]
