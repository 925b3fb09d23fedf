"""Row kernels. Each takes the address of the control block and writes one row."""

from .add import add
from .convolution import convolve, depthwise
from .elementwise import copy, look_up, quantize_floats
from .pooling import average_pool, max_pool, mean
from .softmax import softmax

KERNELS = {
    kernel.__name__: kernel
    for kernel in (
        add,
        average_pool,
        convolve,
        copy,
        depthwise,
        look_up,
        max_pool,
        mean,
        quantize_floats,
        softmax,
    )
}
