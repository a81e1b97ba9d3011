"""Names for the NumPy arrays that all layers pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
