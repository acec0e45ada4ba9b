"""The events in other words, which training never sees. Their effects are unchanged."""

from dataclasses import replace

from rltrials_studies.boardsim.events import EVENTS, Event

# For each event, three paraphrases: its text, and its options in the event's own order. None of
# these options is an option in training, of any event. A language model wrote them.
_PARAPHRASES = {
    "rival": (
        ("A giant competitor moves in on our customers.", "undercut upgrade ally"),
        ("A powerful firm starts to compete with us.", "cheapen enhance collaborate"),
        ("We face a strong new challenger.", "underprice refine cooperate"),
    ),
    "client": (
        ("A major customer proposes a demanding contract.", "agree haggle reject"),
        ("A huge account wants a deal with harsh conditions.", "commit discuss pass"),
        ("An important customer sends a one-sided order.", "consent haggle leave"),
    ),
    "staff": (
        ("Our best employees demand higher salaries.", "concede split dismiss"),
        ("Vital engineers ask for a raise.", "pay halfway lose"),
        ("Top workers say that their wages are too low.", "grant halve discharge"),
    ),
    "regulation": (
        ("Fresh regulations apply to what we make.", "obey tweak retreat"),
        ("The government sets stricter rules for our industry.", "conform skimp exit"),
        ("Recent legislation affects our goods.", "adhere minimize quit"),
    ),
    "press": (
        ("Newspapers run hostile stories about the firm.", "confess litigate rebrand"),
        ("Journalists criticize our conduct.", "admit prosecute relaunch"),
        ("We get bad coverage in the media.", "atone litigate rebrand"),
    ),
    "buyout": (
        ("Another corporation wants to acquire us.", "cede haggle reject"),
        ("We receive a takeover proposal.", "transfer fundraise resist"),
        ("Someone would like to purchase the whole business.", "divest fundraise rebuff"),
    ),
    "funding": (
        ("Venture investors propose to put money in.", "take haggle forgo"),
        ("Backers are ready to finance us.", "agree trim abstain"),
        ("We have the chance of a cash injection.", "raise reduce skip"),
    ),
    "invention": (
        ("Our researchers discover a way to cut costs.", "reinvest franchise retain"),
        ("A breakthrough of ours makes production less expensive.", "retool lease guard"),
        ("Our scientists devise a low-cost process.", "overhaul rent hold"),
    ),
    "audit": (
        ("A harmful inspection report has got out.", "publish suppress investigate"),
        ("Embarrassing findings about our books have surfaced.", "reveal hush examine"),
        ("Word spreads that inspectors found faults in our accounts.", "admit conceal probe"),
    ),
    "exit": (
        ("The owners want to cash out.", "float divest remain"),
        ("Our investors wish to turn their stakes into money.", "IPO auction wait"),
        ("Stockholders press for a way out.", "IPO cede continue"),
    ),
}


def _reworded(event: Event, text: str, words: str) -> Event:
    pairs = zip(event.options, words.split(), strict=True)
    return Event(event.name, text, tuple(replace(option, word=word) for option, word in pairs))


HELD_OUT = tuple(
    tuple(_reworded(event, *_PARAPHRASES[event.name][index]) for event in EVENTS)
    for index in range(3)
)
"""Three wordings of all ten events."""
