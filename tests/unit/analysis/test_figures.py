"""Labels of figures."""

import pytest

from lm_eval_structured.analysis.rendering.figures import abbreviate_count


@pytest.mark.parametrize(
    ("count", "expected"), [(0, "0"), (999, "999"), (1234, "1.23k"), (999_885_952, "1B"), (1.5e12, "1500B")]
)
def test_abbreviate_count_never_uses_an_exponent(count, expected):
    assert abbreviate_count(count) == expected
