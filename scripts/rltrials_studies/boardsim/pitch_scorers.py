"""How well a pitch suits each member: its similarity to the member's hidden creed, 0 to 1."""

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from rltrials import UserError
from rltrials_studies.boardsim.board import MEMBERS
from rltrials_studies.boardsim.company import clamp

PitchScorer = Callable[[str], tuple[float, ...]]

_STOP_WORDS = re.compile(
    r"\b(a|an|and|are|as|at|be|before|by|do|else|every|for|from|i|in|is|it|its|must|of|on|only|or"
    r"|our|so|that|the|their|this|to|up|us|we|well|what|when|who|will|with)\b"
)


def _terms(text: str) -> Counter[str]:
    words = re.findall(r"\w\w+", _STOP_WORDS.sub(" ", text.lower()))
    return Counter(words + [" ".join(pair) for pair in itertools.pairwise(words)])


_CREEDS_WITH_TERM = Counter(term for member in MEMBERS for term in _terms(member.creed))


@functools.lru_cache(maxsize=4096)
def _tfidf_vector(text: str) -> dict[str, float]:
    weights = {
        term: count * (1 + math.log((1 + len(MEMBERS)) / (1 + _CREEDS_WITH_TERM[term])))
        for term, count in _terms(text).items()
        if term in _CREEDS_WITH_TERM
    }
    length = math.hypot(*weights.values())
    return {term: weight / length for term, weight in weights.items()}


def tfidf(pitch: str) -> tuple[float, ...]:
    """By shared words and pairs of words, weighted by their rarity among the four creeds."""
    vector = _tfidf_vector(pitch)
    creeds = [_tfidf_vector(member.creed) for member in MEMBERS]
    cosines = [sum(vector[term] * creed.get(term, 0) for term in vector) for creed in creeds]
    return tuple(clamp(1.4 * cosine, 0, 1) for cosine in cosines)


def minilm(folder: Path, pitch: str) -> tuple[float, ...]:
    """By meaning. The model loads at the first pitch, so play without pitches needs no torch."""
    return _embedding_scorer(folder)(pitch)


@functools.cache
def _embedding_scorer(folder: Path) -> PitchScorer:
    import torch
    import transformers
    from safetensors import SafetensorError

    transformers.logging.disable_progress_bar()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, local_files_only=True)
        model = transformers.AutoModel.from_pretrained(
            folder, local_files_only=True, use_kernels=False
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(
            f"The pitch scorer in {folder} does not load: {error}\n"
            "Delete that folder to fetch it again, or set `pitch_scorer: tfidf`."
        ) from None

    @torch.no_grad()
    def embed(text: str) -> torch.Tensor:
        tokens = tokenizer(text, truncation=True, max_length=256, return_tensors="pt")
        return torch.nn.functional.normalize(model(**tokens).last_hidden_state[0].mean(0), dim=0)

    creeds = torch.stack([embed(member.creed) for member in MEMBERS])

    @functools.lru_cache(maxsize=4096)
    def score(pitch: str) -> tuple[float, ...]:
        cosines = (creeds @ embed(pitch)).tolist()
        return tuple(clamp(1.2 * (cosine + 0.05), 0, 1) for cosine in cosines)

    return score
