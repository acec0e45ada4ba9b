"""No reward can be farmed, whatever a game does with its memory."""

from hypothesis import given, settings
from hypothesis import strategies as st

from rltrials_studies.gameboy.episode import EpisodeScorer
from rltrials_studies.gameboy.settings import Rewards
from rltrials_studies.gameboy.spec import load_spec

SPEC = load_spec("lantern")
SCORER = EpisodeScorer(SPEC, Rewards(), max_steps=256)
BLANK = SPEC.reader()(bytes(0x10000))

# Values may fall as well as rise: games clear flags, and swap the lead of a party.
moments = st.dictionaries(
    st.sampled_from(["map", "x", "y", "level", "badges", "hp", "max_hp", *SPEC.flags]),
    st.integers(0, 6),
).map(lambda changes: BLANK | changes)


@settings(deadline=None, database=None, derandomize=True)
@given(start=moments, loop=st.lists(moments, min_size=1, max_size=8), data=st.data())
def test_nothing_seen_before_pays_again_in_any_order(start, loop, data):
    record = SCORER.begin(start)
    for values in loop:
        SCORER.step(record, values)
    for values in data.draw(st.permutations([start, *loop])):
        terms = SCORER.step(record, values)
        assert max(terms.values()) <= 0 > sum(terms.values())
    assert 0 <= SCORER.summary(record)["metrics"]["progress"] <= 1


def test_map_zero_is_a_map():
    record = SCORER.begin(BLANK | {"map": 1})
    assert SCORER.step(record, BLANK | {"map": 0})["map"] == 1.0


def test_an_empty_party_has_not_fainted_and_each_faint_costs_once():
    record = SCORER.begin(BLANK)
    health = [(0, 0), (5, 20), (0, 20), (0, 20), (20, 20), (0, 20)]
    costs = [SCORER.step(record, BLANK | {"hp": a, "max_hp": b})["faint"] for a, b in health]
    assert costs == [0, 0, -1, 0, 0, -1]


def test_weights_scale_their_own_term():
    scorer = EpisodeScorer(SPEC, Rewards(flag=0.5, level=3, time=0), max_steps=256)
    terms = scorer.step(scorer.begin(BLANK), BLANK | {"beat_keeper": 1, "level": 2})
    assert {term: value for term, value in terms.items() if value} == {"flag": 2.5, "level": 6}
