"""The data sets that come with the package."""

from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "datasets"


@dataclass(frozen=True)
class Dataset:
    """What a bundled table holds, whom it is owed to, and a formula to start from."""

    description: str
    credit: str
    formula: str


BUNDLED = {
    "wdbc": Dataset(
        "Wisconsin diagnostic breast cancer: the diagnosis of 569 masses, and ten mean measurements of their nuclei",
        "W. H. Wolberg, W. N. Street and O. L. Mangasarian (1995), UCI Machine Learning Repository; CC BY 4.0",
        "diagnosis ~ .",
    ),
    "iris": Dataset(
        "Sepal and petal sizes, in centimetres, of 150 irises of three species",
        "E. Anderson's measurements, published by R. A. Fisher (1936), UCI Machine Learning Repository; CC BY 4.0",
        "species ~ sepal_length",
    ),
    "galton": Dataset(
        "Heights in inches of 928 adult children, and the mean height of their parents",
        "F. Galton (1886), Journal of the Anthropological Institute 15; public domain",
        "child ~ parent",
    ),
    "uspop": Dataset(
        "Population of the United States, in millions, at each census from 1790 to 1970",
        "United States decennial census, as rounded by D. R. McNeil (1977); public domain",
        "log(population) ~ year",
    ),
}
