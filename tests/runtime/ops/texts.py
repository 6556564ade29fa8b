"""String inputs for the families that handle text."""

import numpy as np

NO_TEXTS = np.empty(0, object)
TEXTS = [
    b"",
    b" \t Hello,  World!\r\n\x0b\x0c",
    "Straße ΟΔΟΣ İ 日本語 🚢\N{NO-BREAK SPACE}".encode(),
    b"zero\0in the end\0",
    b"\x80cut \xe2\x82 bad \xff\xed\xa0\x80\xc0\x80\xf0\x9f\x98",
    b",a,,b;c,",
]
GRID = np.array(TEXTS, object).reshape(2, 3)


def random_texts(*shape, alphabet=None, longest=12):
    """Strings of any bytes, or of these pieces."""
    pieces = alphabet or [bytes([byte]) for byte in range(256)]

    def draw(rng):
        sizes = rng.integers(0, longest + 1, shape)
        texts = [b"".join(pieces[i] for i in rng.integers(len(pieces), size=size)) for size in sizes.flat]
        return np.array(texts, object).reshape(shape)

    return draw
