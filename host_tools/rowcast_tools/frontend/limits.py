"""Bounds far above what any board can run. They keep a damaged file from exhausting the host."""

MAX_FILE_BYTES = 128 << 20
MAX_OPERATORS = 4096
MAX_UNROLLED = 16 * MAX_OPERATORS  # with every round of the loops written out
MAX_TENSORS = 4 * MAX_OPERATORS
MAX_TENSOR_VALUES = 1 << 26
MAX_RANK = 8
MAX_WINDOW = 65_535  # for a window's number of pixels, its extent and its stride
MAX_DIMENSION = 65_535
MAX_UPSAMPLING_STRIDE = 32
MAX_FACTOR = 2.0**30
MAX_SOURCE_BYTES = 64 << 20  # which spells a model of about 10 MB
MAX_PACKAGE_FILES = 20_000
MAX_METADATA_BYTES = 1 << 20
MAX_INPUTS = 64
