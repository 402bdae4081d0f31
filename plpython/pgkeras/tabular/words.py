"""The one tokenizer of training and prediction: Unicode's word boundaries, from `regex`."""

import unicodedata
from collections.abc import Sequence
from itertools import chain, islice, pairwise

import numpy as np
import regex

MAX_CHARACTERS = 100_000  # of a text, which are read
_LEAST_WORDS, _MOST_WORDS = 32, 1024  # different ones, of one text
_WORDS_OF_PROSE = 4
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 100_000, 24
_BOUNDARY = regex.compile(r"(?V1w)\b")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")


class _Splitter(dict[str, tuple[str, ...]]):
    """From what lies between spaces, most of which recurs, to its words."""

    def __missing__(self, piece: str) -> tuple[str, ...]:
        plain = unicodedata.normalize("NFKC", piece).casefold()
        words = [word for word in _BOUNDARY.split(plain) if word.strip()]
        if _UNSPACED.search(plain):  # whose words are found as pairs of characters
            words += [
                a + b for a, b in pairwise(words) if _UNSPACED.match(a) and _UNSPACED.match(b)
            ]
        if len(self) < _MOST_REMEMBERED and len(piece) <= _LONGEST_REMEMBERED:
            self[piece] = tuple(words)
        return tuple(words)


_split = _Splitter().__getitem__


def different_words(text: str | None, most: int | None = None) -> list[str]:
    """In the order in which they first occur."""
    pieces = (text or "")[:MAX_CHARACTERS].split()
    return list(islice(dict.fromkeys(chain.from_iterable(map(_split, pieces))), most))


def is_prose(sample: Sequence[str]) -> bool:
    """A category has few words, or few values."""
    lengths = [len(text.split()) + len(_UNSPACED.findall(text)) / 2 for text in sample if text]
    return (
        bool(lengths)
        and float(np.mean(lengths)) >= _WORDS_OF_PROSE
        and 3 * len(set(sample) - {""}) > len(lengths)
    )


def room_for_words(sample: Sequence[str]) -> int:
    """Enough for nearly every text, and a power of two so that other samples give the same."""
    usual = np.quantile([len(different_words(text)) for text in sample] or [0], 0.98)
    return int(np.clip(2 ** np.ceil(np.log2(usual + 1)), _LEAST_WORDS, _MOST_WORDS))
