"""Reading the control block, and moving bytes."""

from .. import layout
from ..viper import WIDE, ptr8, ptr16, ptr32, viper


@viper
def load_address(base: int, word: int) -> int:
    if WIDE:
        return ptr32(base)[word + 1] << 32 | ptr32(base)[word]
    return ptr32(base)[word]


@viper
def store_address(base: int, word: int, address: int) -> None:
    ptr32(base)[word] = address
    if WIDE:
        ptr32(base)[word + 1] = address >> 32


@viper
def load_signed(base: int, word: int) -> int:
    if WIDE:
        return ptr32(base)[word] << 32 >> 32
    return ptr32(base)[word]


@viper
def nearby(value: int) -> int:
    """In native code it is a copy, which can have a good register though its original does not."""
    return value


@viper
def parameter(call: int, field: int) -> int:
    """A field of the node's record. Native code has it as a constant."""
    return ptr16(load_address(call, layout.CALL_NODE))[field]


@viper
def source_row(call: int, index: int) -> int:
    return load_address(call, layout.CALL_ROWS + 2 * index)


@viper
def state_address(call: int) -> int:
    """Where the node's state lies. Only a node with state may ask."""
    record = load_address(call, layout.CALL_NODE)
    sources = layout.SOURCE_FIELDS * parameter(call, layout.NODE_SOURCES)
    fields = record - 2 * (sources + layout.STATE_FIELDS)
    return record + (ptr16(fields)[1] << 16 | ptr16(fields)[0])


@viper
def output_row(call: int) -> tuple[int, int]:
    """The address and the length of the row to write."""
    length = parameter(call, layout.NODE_WIDTH) * parameter(call, layout.NODE_CHANNELS)
    return load_address(call, layout.CALL_OUTPUT), length


@viper
def channel_range(call: int) -> tuple[int, int]:
    """The first output channel of this pass, and how many it covers."""
    return ptr32(call)[layout.CALL_FIRST_CHANNEL], ptr32(call)[layout.CALL_CHANNELS]


@viper
def fill_words(target: int, size: int, word: int) -> None:
    for cursor in range(target, target + size, 4):
        ptr32(cursor)[0] = word


@viper
def fill_bytes(target: int, size: int, byte: int, grain: int) -> None:
    """Goes by words if it can. `target` and `size` must be multiples of `grain`."""
    if grain & 3:
        for cursor in range(target, target + size):
            ptr8(cursor)[0] = byte
    else:
        half = byte << 8 | byte
        fill_words(target, size, half << 16 | half)


@viper
def copy_bytes(target: int, source: int, size: int, grain: int) -> None:
    """Goes by words if it can. Both addresses and `size` must be multiples of `grain`."""
    if grain & 3:
        for cursor in range(target, target + size):
            ptr8(cursor)[0] = ptr8(source)[0]
            source += 1
    else:
        for cursor in range(target, target + size, 4):
            ptr32(cursor)[0] = ptr32(source)[0]
            source += 4
