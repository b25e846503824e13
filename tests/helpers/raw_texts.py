"""A hypothesis strategy for raw texts whose offsets are easy to get wrong."""

from hypothesis import strategies

_FRAGMENTS = [
    *[" ", "   ", "\t", "\xa0", "\n", "\r\n", "\n\n", "\u2028", "\0"],
    *["e\u0301", "\u0308", "😀", "👩\u200d👩\u200d👧", "🇳🇴", "𠮷", "北京大学", "。", "ภาษาไทย"],
    *["Anna", "flew", "The", "U.S.", "Mr.", "'s", "l'", ". ", "?", "2-1", "</s>"],
]
RAW_TEXTS = strategies.lists(strategies.sampled_from(_FRAGMENTS), max_size=25).map("".join)
