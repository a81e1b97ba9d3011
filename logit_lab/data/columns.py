"""A large design matrix that reads its plain numeric columns from the table, and so takes no memory for them."""

from typing import Any

import numpy as np

from logit_lab.arrays import Floats, Indices


class Columns:
    """A read-only matrix. Indexing gives an ordinary array, and NumPy can convert the whole."""

    ndim = 2

    def __init__(self, columns: list[tuple[Floats, Indices | slice]], n: int) -> None:
        #: Each column's source, and the rows of it that count: some, or `slice(None)`.
        self._columns = columns
        self.shape, self.size = (n, len(columns)), n * len(columns)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Floats:
        """Return a range, list or mask of rows and, after a comma, of columns. One column alone is not copied."""
        rows, places = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(places, int):
            source, kept = self._columns[places]
            return np.asarray(source[rows if isinstance(kept, slice) else kept[rows]])
        parts = [self[rows, j] for j in np.arange(self.shape[1])[places].tolist()]
        # One call, which lets other threads run for the whole copy.
        return np.concatenate(parts).reshape(len(parts), -1).T

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self[:].astype(dtype or float, copy=False)

    def mean(self, axis: int) -> Floats:
        """Return the columns' means, for `axis=0`."""
        return np.array([source[kept].mean(axis=axis) for source, kept in self._columns])
