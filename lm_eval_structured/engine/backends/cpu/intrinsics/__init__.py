"""Extensions of the numba compiler. No other package imports numba or llvmlite."""
