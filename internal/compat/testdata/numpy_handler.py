"""Work whose last bits depend on which of OpenBLAS's kernels the CPU's features select."""

import ctypes
import sys

import numpy
from numpy.core import _multiarray_umath

# The symbol is found only if the BLAS that numpy's own module links is OpenBLAS.
describe = ctypes.CDLL(_multiarray_umath.__file__).openblas_get_config
describe.restype = ctypes.c_char_p
print(describe().decode(), file=sys.stderr)


def work():
    matrix = numpy.random.default_rng().random((48, 48))
    return float(numpy.linalg.solve(matrix @ matrix.T, matrix[0]).sum()).hex()
