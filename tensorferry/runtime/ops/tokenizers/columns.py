"""From the tokens of each text to the flat tensors that the ops return."""

from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import numpy.typing as npt

from tensorferry.dtypes import Array


def columns(rows: Sequence[Sequence[tuple[Any, ...]]], *dtypes: npt.DTypeLike) -> list[Array]:
    """One tensor for each field of the tokens, such as their text, start and end."""
    tokens = list(chain.from_iterable(rows))
    return [
        np.fromiter(map(itemgetter(field), tokens), dtype, len(tokens)) for field, dtype in enumerate(dtypes)
    ]
