"""The ten events. Their numbers are those of StavanRKhobare/NeuralEdge-AI-Boardroom."""

from dataclasses import dataclass

from rltrials_studies.boardsim.company import Effects


@dataclass(frozen=True)
class Option:
    word: str
    meaning: str
    effects: Effects
    bonus: float = 0.0
    """Part of the original reward, given only if the game ends in this very round."""
    sells: bool = False


@dataclass(frozen=True)
class Event:
    name: str
    text: str
    options: tuple[Option, ...]


def _option(
    word: str, meaning: str, *, bonus: float = 0.0, sells: bool = False, **effects: float
) -> Option:
    return Option(word, meaning, effects, bonus, sells)


# fmt: off
EVENTS = (
    Event("rival", "A big rival enters our market.", (
        _option("discount", "cut our prices",
                revenue_factor=0.80, market=0.08, investors=-0.18, morale=-0.05),
        _option("improve", "build a better product",
                product=0.20, burn=80e3, market=0.04, morale=0.08),
        _option("partner", "team up with an ally",
                revenue=0.8e6, burn=120e3, runway=-2, investors=0.08),
    )),
    Event("client", "A large client offers hard terms.", (
        _option("sign", "take the contract as it is",
                revenue=5e6, risk=0.20, morale=-0.10, investors=0.10),
        _option("negotiate", "seek a smaller, safer deal",
                revenue=3e6, risk=0.08, morale=0.02),
        _option("decline", "walk away",
                investors=-0.20, morale=0.10, market=-0.02),
    )),
    Event("staff", "Key staff want more pay.", (
        _option("match", "grant the full raise",
                burn=250e3, morale=0.25, runway=-2, investors=-0.05),
        _option("compromise", "grant part of it",
                burn=120e3, morale=0.10, runway=-1),
        _option("release", "let them leave",
                morale=-0.30, product=-0.20, burn=-100e3),
    )),
    Event("regulation", "A new law covers our product.", (
        _option("comply", "meet it in full",
                burn=150e3, risk=-0.30, investors=0.15, morale=0.05),
        _option("patch", "do the least that it asks",
                burn=50e3, risk=-0.10, investors=-0.08),
        _option("withdraw", "leave that market",
                revenue_factor=0.85, risk=-0.25, market=-0.05, investors=-0.05),
    )),
    Event("press", "The press attacks us.", (
        _option("apologize", "admit fault in public",
                investors=-0.12, morale=-0.05, risk=-0.10, market=-0.02),
        _option("sue", "send in the lawyers",
                burn=150e3, risk=0.25, investors=-0.05),
        _option("rename", "start again under a new brand",
                burn=250e3, market=-0.04, morale=0.10, investors=0.05),
    )),
    Event("buyout", "A buyer bids for the company.", (
        _option("sell", "take the bid", bonus=30, sells=True),
        _option("counter", "ask for an investment instead",
                investors=0.15, runway=6, burn=30e3),
        _option("refuse", "grow on our own",
                burn=120e3, investors=0.20, runway=-2, morale=0.05),
    )),
    Event("funding", "A fund offers new capital.", (
        _option("accept", "take the whole round",
                revenue=10e6, investors=0.25, runway=12, morale=-0.05),
        _option("bargain", "take less, on better terms",
                investors=-0.05, burn=50e3, runway=4),
        _option("bootstrap", "live on our own income",
                runway=-4, morale=-0.15, market=0.05, investors=-0.10),
    )),
    Event("invention", "Our lab invents a cheaper method.", (
        _option("rebuild", "put the savings back into the business",
                product=-0.05, burn=-200e3, market=0.10, morale=0.05),
        _option("license", "let others use it for a fee",
                revenue=2.5e6, risk=0.05, investors=0.05),
        _option("keep", "hold it as our own edge",
                product=0.20, market=0.12, burn=50e3),
    )),
    Event("audit", "A damaging audit has leaked.", (
        _option("disclose", "publish all of it",
                investors=-0.25, morale=0.20, risk=-0.20, market=-0.03),
        _option("contain", "keep it quiet",
                burn=120e3, risk=0.20, morale=-0.10),
        _option("review", "open an inquiry",
                morale=-0.05, risk=-0.10, burn=50e3),
    )),
    Event("exit", "Shareholders ask for an exit.", (
        _option("list", "go public",
                bonus=25, revenue_factor=2, burn=500e3, investors=0.30),
        _option("sell", "find a buyer", bonus=18, sells=True),
        _option("stay", "remain private",
                bonus=5, runway=6, investors=-0.10, morale=0.10),
    )),
)
# fmt: on
