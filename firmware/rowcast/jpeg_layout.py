"""Where everything sits in the JPEG decoder's state, which is its layer's scratch.

As with layout.py, the runtime build folds these in, so this module is never loaded on a board.
"""

# The state opens with 32-bit words. The hook writes these first ones before each frame.
INPUT_AT = 0  # the next byte to take, from the start of the caller's buffer or of the inbox
INPUT_END = 1
STATUS = 2
PHASE = 3
IS_STREAM = 4
HOOK_STEP = 5  # the step that calls the hook. With the 0 after it, it makes a bundle's tables.
# Only blocks that touch this window become pixels. A warp sets it, or else the kernel does.
WINDOW_LEFT = 7
WINDOW_TOP = 8
WINDOW_RIGHT = 9
WINDOW_BOTTOM = 10
# The kernel clears the state from here on, as far as the queue.
MARKER = 11  # that of the segment being read, or the one that ended the coded data
# The scan. X and Y are the corner of the present MCU, which is one tile of every component.
BITS = 12  # the next bits of the coded data, from the top of the word down
BIT_COUNT = 13
CURSOR = 14  # the last byte of the queue that went into BITS
FILLED = 15  # the last byte that was put in the queue
FLOOR = 16  # with the cursor below this, the queue needs attention before the next block
BLOCK = 17  # the present block's record
BLOCKS_END = 18
X = 19
Y = 20
MCU_WIDTH = 21
MCU_HEIGHT = 22
UNTIL_RESTART = 23
BAND_TOP = 24  # the first row of the picture that the band holds
HALF_COLUMNS = 25  # whether the band's chroma has half the columns of its luma
HALF_ROWS = 26
RESTART_INTERVAL = 27
RESTARTS = 28
# The header. In the scan, RECENT says whether the latest byte was 0xFF.
RECENT = 29  # the latest four bytes
SEGMENT_LEFT = 30
ITEM_INDEX = 31  # an item is one table, or else a whole segment
ITEM_LAST = 32
ITEM_AT = 33
WANTED_SIZE = 34  # the frame's width and height, in a half each, for the hook's message
SAVED_CONTROL = 35  # the control block as far as the position, which the hook puts back
SAVED_WORDS = 11
WORDS = SAVED_CONTROL + SAVED_WORDS

# The rest is in bytes from the start of the state.
FRAME_HEADER_AT = 4 * WORDS
HEADER_BYTES = 16
SCAN_HEADER_AT = FRAME_HEADER_AT + HEADER_BYTES
FRAME_HEIGHT_AT = FRAME_HEADER_AT + 1
FRAME_WIDTH_AT = FRAME_HEADER_AT + 3
BLOCKS_AT = SCAN_HEADER_AT + HEADER_BYTES
BLOCK_BYTES = 20
MOST_BLOCKS = 8
PREDICTORS_AT = BLOCKS_AT + MOST_BLOCKS * BLOCK_BYTES  # each component's latest DC value, in a word
STEPS_AT = PREDICTORS_AT + 12  # four quantisation tables, of 64 16-bit steps
TABLES_AT = STEPS_AT + 4 * 128
# Two Huffman tables for DC, and then two for AC. Each is a lookup of its short codes, then two
# 16-bit fields for the first longer code and its number, then the table as the file gives it.
DC_LOOKUP_BITS = 6
AC_LOOKUP_BITS = 8
TABLE_COUNTS = 4  # from the end of the lookup
TABLE_SYMBOLS = TABLE_COUNTS + 16
DC_SYMBOLS = 16
AC_SYMBOLS = 256
DC_TABLE_BYTES = (2 << DC_LOOKUP_BITS) + TABLE_SYMBOLS + DC_SYMBOLS
AC_TABLE_BYTES = (2 << AC_LOOKUP_BITS) + TABLE_SYMBOLS + AC_SYMBOLS
COEFFICIENT_BYTES = 4 * 64
COEFFICIENTS_AT = TABLES_AT + 2 * DC_TABLE_BYTES + 2 * AC_TABLE_BYTES
# The queue holds coded data without its stuffing. It fills downwards, so that a little-endian
# load of two bytes gives their bits in order.
QUEUE_AT = COEFFICIENTS_AT + COEFFICIENT_BYTES
QUEUE_END = QUEUE_AT + 576
LONGEST_BLOCK = 256  # 64 codes of 16 bits with 15 bits of value each, and the bits read ahead
INBOX_AT = QUEUE_END  # a stream's bytes
INBOX_BYTES = 256
# Last comes the band, which is a row of MCUs as pixels, in a plane for each component. A block
# leaves coefficients that it does not read, so larger blocks of chroma have their own before it.
COMMON_BYTES = INBOX_AT + INBOX_BYTES

# The record of each block of an MCU has these 16-bit fields. The first five count from the record.
BLOCK_DC_TABLE = 0
BLOCK_AC_TABLE = 1
BLOCK_STEPS = 2
BLOCK_PREDICTOR = 3
BLOCK_COEFFICIENTS = 4  # or 0 if they are not used, as chroma is not by a grey model
BLOCK_WIDTH = 5  # the size that it is decoded to
BLOCK_HEIGHT = 6
BLOCK_LAST = 7  # the index of the last coefficient that its transform needs
BLOCK_TARGET = 4  # a word: from the record to its pixels, if the MCU is the band's first

PHASE_NEW = 0
PHASE_STANDARD_TABLES = 1  # Motion JPEG leaves them out, so they are read from the weights first
PHASE_PADDING = 2
PHASE_HEADER = 3
PHASE_SCAN = 4

# Why the kernel has called the hook.
STARVED = 1
FINISHED = 2
CUT = 3
DAMAGED = 4
PROGRESSIVE = 5
UNSUPPORTED = 6
WRONG_SIZE = 7

START_OF_IMAGE = 0xD8
END_OF_IMAGE = 0xD9
