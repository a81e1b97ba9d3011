import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def made_up():
    """Sixty rows made by arithmetic alone, so that R's answers for them hold with any random generator."""
    i = np.arange(60)
    x, z, g, u = (i * 37 % 61) / 10 - 3, (i * 23 % 17) / 4, np.array(list("abc"))[i % 3], (i * 53 % 59 + 0.5) / 59
    return pl.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "y": 1 * (u < 1 / (1 + np.exp(-(x - 0.3 * z + 0.5 * (g == "b"))))),
            "w": 1 + i % 4,
            "s": np.round(4 / (1 + np.exp(-x)) + 2 * u),
            "f": 1 + i * 7 % 5,
            "m": np.round(x + z + 4 * u, 2),
            "k": np.array(list("pqr"))[np.digitize(x + 8 * u, [2.5, 5.5])],
            "e": 1 + i % 5,
        }
    )
