import numpy as np
import pytest

from tensorferry.checkpoint.allocation import HUGE_PAGE, allocate


@pytest.mark.parametrize("pages", [1, 2, 5])
@pytest.mark.parametrize("rest", [0, 4, 60, 4096, HUGE_PAGE // 2, HUGE_PAGE - 4])
def test_a_large_array_covers_whole_huge_pages(pages, rest):
    shape = (1, (pages * HUGE_PAGE + rest) // 4)
    for array in [allocate(shape, np.dtype("float32")) for _ in range(8)]:
        start = array.ctypes.data
        assert (array.shape, array.dtype, start % 64) == (shape, "float32", 0)
        assert array.flags.writeable and array.flags.c_contiguous
        assert (start + array.nbytes) // HUGE_PAGE + -start // HUGE_PAGE == pages


def test_strings_and_small_arrays_own_their_memory():
    assert allocate((HUGE_PAGE,), np.dtype(object)).flags.owndata
    assert allocate((HUGE_PAGE - 1,), np.dtype("uint8")).flags.owndata
