"""Rewards that even an untrained model earns in part."""


def share(completions, letters, **kwargs):
    """The share of an answer's characters that are among the row's letters."""
    pairs = zip(completions, letters, strict=True)
    return [sum(c in wanted for c in text) / max(1, len(text)) for text, wanted in pairs]


def variety(completions, **kwargs):
    return [float(len(set(text))) for text in completions]
