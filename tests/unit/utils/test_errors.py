"""The helpers of error messages."""

import pytest

from lm_eval_structured.utils.errors import find_closest_match


@pytest.mark.parametrize(("name", "expected"), [("NOUM", "NOUN"), ("noum", "NOUN"), ("SIZES", "size")])
def test_closest_match_ignores_case(name, expected):
    assert find_closest_match(name, ["X", "NOUN", "size", "VERB"]) == expected
