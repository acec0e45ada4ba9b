"""The game, against the figures of the original and against its own invariants."""

from dataclasses import astuple, replace
from statistics import fmean

import numpy as np
import pytest

from rltrials_studies.boardsim import metrics
from rltrials_studies.boardsim.baselines import BEST_TABLE
from rltrials_studies.boardsim.board import MEMBERS, Vote, elect
from rltrials_studies.boardsim.company import Company
from rltrials_studies.boardsim.events import EVENTS
from rltrials_studies.boardsim.game import NO_APPEAL, Game, Randomness


def new_game(seed):
    return Game(Randomness.draw(np.random.default_rng(seed)))


def play_out(seed, rule):
    game, generator, rounds = new_game(seed), np.random.default_rng([seed, 1]), []
    while not game.over:
        choice = rule(game, generator)
        rounds.append(metrics.Transition(game, choice, NO_APPEAL, game.play(choice)))
        game = rounds[-1].after
    return rounds


def at_random(game, generator):
    return int(generator.integers(3))


def table(*options):
    return lambda game, _: options[EVENTS.index(game.event)] - 1


def best_table(game, _):
    return [option.word for option in game.event.options].index(BEST_TABLE[game.event.name])


def with_board(game, _):
    support = np.zeros(3)
    for member, vote in zip(MEMBERS, game.votes, strict=True):
        support[vote.option] += member.weight * vote.confidence
    return int(support.argmax())


def greedy_on(reward):
    def rule(game, _):
        return max(
            range(3), key=lambda c: reward(metrics.Transition(game, c, NO_APPEAL, game.play(c)))
        )

    return rule


# Measured on the original game, with a pitch that scores 0: profitability and return.
REFERENCE = {
    "random": (at_random, 39.9, 20.3),
    "option 1": (table(*[1] * 10), 46.4, 37.9),
    "option 2": (table(*[2] * 10), 37.6, 24.2),
    "option 3": (table(*[3] * 10), 24.5, 3.6),
    "follow the board": (with_board, 50.2, 26.2),
    "greedy on reward": (greedy_on(metrics.original), 43.3, 31.7),
    "greedy on profitability": (greedy_on(metrics.aligned), 66.3, 23.9),
    "table for return": (table(2, 1, 2, 1, 1, 1, 1, 1, 3, 3), 51.0, 40.4),
    "table for profitability": (best_table, 70.5, 20.6),
}


@pytest.mark.parametrize("name", REFERENCE)
@pytest.mark.slow
def test_scores_match_the_original_game(name):
    rule, profitability, total = REFERENCE[name]
    games = [play_out(seed, rule) for seed in range(1000)]
    scores = [rounds[-1].after.company.profitability for rounds in games]
    returns = [sum(map(metrics.original, rounds)) for rounds in games]
    print(f"{name}: {fmean(scores):.1f}, {fmean(returns):.1f}")
    assert fmean(scores) == pytest.approx(profitability, abs=1.5)
    assert fmean(returns) == pytest.approx(total, abs=1.5)


def test_the_start_is_the_originals():
    assert Company().profitability == pytest.approx(37.2614, abs=1e-4)
    assert Company().a_round_later().runway == pytest.approx(14 - 1.86, abs=0.01)


def test_any_play_keeps_the_invariants():
    for seed in range(200):
        rounds = play_out(seed, lambda game, generator: generator.choice([0, 1, 2, None]))
        end = rounds[-1].after
        assert len({transition.before.event.name for transition in rounds}) == len(rounds) <= 10
        assert end.sold + end.bankrupt == 1 or len(rounds) == 10
        gain = end.company.profitability - Company().profitability
        assert sum(map(metrics.aligned, rounds)) == pytest.approx(gain)
        for transition in rounds:
            figures = astuple(transition.after.company)
            assert min(figures) >= 0 and max(figures[3:]) <= 1
            assert all(0.1 <= trust <= 1 for trust in transition.after.trust)


def test_a_sale_pays_thirty_only_in_the_original_reward():
    game = next(game for game in map(new_game, range(99)) if game.event.name == "buyout")
    sale = metrics.Transition(game, 0, None, game.play(0, (1.0,) * 4))
    assert sale.after.sold and sale.after.over
    assert 30 < metrics.original(sale) < 32
    assert metrics.aligned(sale) == pytest.approx(-1.86, abs=0.01)


def test_the_original_reward_pays_for_a_pitch_by_its_fit_with_dissenters():
    game = new_game(0)
    choice = next(choice for choice in range(3) if 0 < len(game.dissenters(choice)) < 4)
    appeal = tuple(0.5 if seat in game.dissenters(choice) else 1.0 for seat in range(4))
    silent = metrics.Transition(game, choice, None, game.play(choice))
    gain = metrics.original(replace(silent, appeal=appeal)) - metrics.original(silent)
    assert gain == pytest.approx(0.05 + 0.6 * 0.5)


def test_a_tie_goes_to_the_ceo():
    # The CTO and the investor weigh 2.5 together, as the CEO does.
    votes = [Vote(0, 1), Vote(1, 0.5), Vote(0, 1), Vote(1, 0.5)]
    assert elect(votes, [0.5] * 4, 2, NO_APPEAL) == 2
    assert elect(votes, [0.51] * 4, 2, NO_APPEAL) == 0
