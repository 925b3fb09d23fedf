"""Where everything sits in a bundle and in the arena. The host packs by these same numbers.

docs/reference/bundle-format.md describes each field. The runtime build folds them into the code
that uses them, so this module is never loaded on a board.
"""

MAGIC = b"RCST"
FORMAT_VERSION = 2
MAX_BUNDLE_BYTES = 1 << 26

# Header: magic, version, section count, file size, checksum of the directory that follows.
HEADER_FORMAT = "<4sHHII"
HEADER_BYTES = 16
HEADER_VERSION = 4
HEADER_CHECKSUM = 12
# Directory entry: offset, size and checksum of one section.
SECTION_FORMAT = "<III"
SECTION_BYTES = 12
SECTION_MANIFEST = 0
SECTION_TABLES = 1
SECTION_LABELS = 2
SECTION_CODE = 3  # in format 1
SECTION_IDENTITY = 3  # in later formats: a name and a version, straight after the directory
SECTION_WEIGHTS = 4
SECTION_REPORT = 5
SECTIONS = 6
BODY_START = HEADER_BYTES + SECTIONS * SECTION_BYTES
MAX_IDENTITY_BYTES = 256
# An update is received under the bundle's name with this added.
SPARE_SUFFIX = ".rowcast-new"

# The tables open with these 32-bit words; offsets are bytes from the start of the tables.
TABLES_NODES = 0
TABLES_SEQUENCE = 1
TABLES_BUFFERS = 2
TABLES_COUNTERS = 3  # the arena offset of the node counters
TABLES_PIECE_BYTES = 4  # arena offsets per piece, or 0 if the arena is in one piece
TABLES_PIECES = 5  # the address slot of the first piece, counted from the arena's start
TABLES_HEADER_WORDS = 6

# Buffer table: these 32-bit words per node. A place is `region << REGION_SHIFT | offset`.
BUFFER_RECORD = 0
BUFFER_RING = 1
BUFFER_WEIGHTS = 2
BUFFER_SCRATCH = 3
BUFFER_WORDS = 4
REGION_SHIFT = 26
REGION_ARENA = 0
REGION_TABLES = 1
REGION_WEIGHTS = 2
REGION_FRAME = 3
REGION_SPARE = 4  # a buffer that a hook binds

# Structure table: a record of 16-bit fields per node. Its sources lie just before it.
NODE_KERNEL = 0  # a viper kernel's number, or the word of the code block where a routine starts
NODE_SOURCES = 1
NODE_ROWS = 2  # units per pass: its rows, unless it accumulates
NODE_RING_ROWS = 3
NODE_WIDTH = 4
NODE_CHANNELS = 5
NODE_PASS_CHANNELS = 6
NODE_PARAMETERS = 7
NODE_COST = 7  # A routine has its parameters built in, and this says how long a unit takes.
NODE_SECOND_SCRATCH = 8  # on two cores: words from its scratch to the second core's

SOURCE_NODE = 0
SOURCE_TAPS = 1
SOURCE_STRIDE = 2
SOURCE_DILATION = 3
SOURCE_PADDING = 4  # plus PADDING_BIAS, since it may be negative
SOURCE_DIVISOR = 5
SOURCE_ROWS = 6
SOURCE_RING = 7  # a place, in two fields: pages may move between their readers
SOURCE_FIELDS = 9
PADDING_BIAS = 0x8000
# A node with state has two more fields before its sources: the bytes from its record to its state.
STATE_FIELDS = 2
# The tables end with the initial state, as runs. Each has a count of bytes, the size that they
# fill by repeating, and then those bytes.
STATE_RUN_FORMAT = "<II"
STATE_RUN_BYTES = 8

# Parameters of every kernel that clamps its result.
OUT_ZERO = 7
OUT_LOWEST = 8
OUT_HIGHEST = 9
OUT_SHIFTS_LEFT = 10
# Parameters of every kernel with a window.
IN_WIDTH = 11
IN_CHANNELS = 12
IN_FILL = 13
WINDOW_ROWS = 14
WINDOW_COLUMNS = 15
WINDOW_STRIDE = 16
WINDOW_DILATION = 17
WINDOW_PADDING = 18
WINDOW_PADDED = 19
# Convolution.
CONV_GROUP_INPUTS = 20
CONV_GROUP_OUTPUTS = 21
CONV_DEPTH = 22
# Pooling.
POOL_COUNTS_PADDING = 20
# Copying.
COPY_FLIP = 7
COPY_SOURCE_BYTES = 8

# Each output channel's weights open with a scaling record.
SCALING_BIAS = 0  # 32-bit words
SCALING_MULTIPLIER = 1
SCALING_RIGHT_SHIFT = 8  # bytes
SCALING_LEFT_SHIFT = 9
SCALING_BYTES = 12

# An addition's weights: a scaling record for each source and for the sum, then these words.
ADD_FIRST_FACTOR = 9
ADD_SECOND_FACTOR = 10
ADD_OFFSET = 11
ADD_SHIFT = 12
ADD_DOUBT = 13
ADD_INPUT_SHIFT = 20

# Sequence table: 16-bit steps, `kind << STEP_SHIFT | operand`.
STEP_SHIFT = 14
STEP_RUN = 0  # make the next row of node `operand`
STEP_ACT = 1  # return `operand`, which is an action
STEP_REPEAT = 2  # go back `operand` fields; two more fields give the count and the nesting depth
STEP_LONG = 3  # one of the four below, with three numbers of two fields each
LONG_MOVE_DOWN = 0  # from, to and size, in bytes of the arena
LONG_MOVE_UP = 1  # the same, starting from the last word
LONG_PART = 2  # one call of a split unit: channels to skip, channels to make, weights to skip
LONG_CODE = 3  # the next code block: its place, the place to copy it to, and its size
LONG_FIELDS = 7
MAX_NESTING = 8

# The control block is the sequencer's own state. It opens the arena, and these are its 32-bit
# words. An address takes two, because the unix port has 64-bit pointers.
ADDRESS_BYTES = 8
CONTROL_REGIONS = 0
# Native code is only for 32-bit cores, so it uses the upper words of those addresses for these.
CONTROL_CODE = 1  # the address of the code block
CONTROL_CODE_BYTES = 3
CONTROL_CODE_ENTRY = 5  # the address that it runs at, or 0 until it is installed
CONTROL_CODE_BUFFER = 7  # the address of the code buffer, or 0 if the heap can run code
CONTROL_POSITION = 10
CONTROL_OWNER = 11  # its low half names the network that used the arena last
CONTROL_PASS_START = 12
CONTROL_LOOPS = 13  # MAX_NESTING 16-bit counters
CONTROL_WORDS = 17

# A call record describes one unit, and is what a kernel is given. The sequencer fills in whichever
# record it is handed. Its fields start at word CONTROL_WORDS, so format 1 lays its one record over
# the control block. Of the words below that, a kernel reads only the address of REGION_SPARE.
# A node with state always gets the first record, so it can reach the control block.
CALL_INDEX = 17  # the node's number
CALL_NODE = 18
CALL_OUTPUT = 20
CALL_WEIGHTS = 22
CALL_SCRATCH = 24
CALL_ROW = 26
CALL_FIRST_CHANNEL = 27
CALL_CHANNELS = 28
CALL_TOP = 29  # the source row under the first tap of the last source's window
CALL_ROWS = 30  # an address per window row of each source; 0 where the row is padding

# Node counters: 16-bit fields per node.
COUNTER_ROWS = 0
COUNTER_SLOT = 1
COUNTER_BYTES = 4

# The sequencer returns `operand << ACTION_SHIFT | action`.
ACTION_SHIFT = 2
ACTION_KERNEL = 0
ACTION_READ = 1
ACTION_FETCH = 2
ACTION_END = 3  # with an operand, it calls hook `operand - 1` and the frame goes on
# In a bundle for two cores, this action says that the next two calls may run at once.
ACTION_PAIR = 0x3FFF
# This one has the worker start an errand for the node that has just made a unit. That is a call
# for the next unit with no channels, whose record lies where a second scratch would.
ACTION_ERRAND = 0x3FFB
ACTION_WAIT = 0x3FF7  # until the errand ends
ERRAND_RECORD_BYTES = 4 * CALL_ROWS + ADDRESS_BYTES

# The second core's call record follows the counters, at a multiple of ADDRESS_BYTES. It is as
# long as the first, and opens with these words.
SECOND_MAILBOX = 0
SECOND_ROUTINE = 2  # 0 unless its call has been forked, and not yet joined
SECOND_CONTROL = 3
# The words of the mailbox, which all networks share with the worker.
MAILBOX_USER = 0  # 0 if there is no worker, WORKER_FREE, or the call record that has taken it
MAILBOX_JOB = 1  # a call record to run, or JOB_STOP. The worker clears it when it is done
MAILBOX_STACK = 2  # an address near the top of the worker's stack
MAILBOX_ERRAND = 3  # an errand's call record. The worker runs it before any job, and clears it
MAILBOX_HOLD = 4  # while this is set, a worker that has ended an errand takes no job
WORKER_FREE = 1
JOB_STOP = 1
WORKER_STACK_BYTES = 3072
# Before MicroPython 1.25, this mark tells the host that the second core has been used. The
# register is BASE2 of the first core's second interpolator, which only a hard reset clears.
USED_CORE_REGISTER = 0xD00000D0
USED_CORE_MARK = 0x12C0DE

# The fields of an output's record in the manifest.
OUTPUT_PLACE = 0  # its offset in the arena, or else `-1 - node` and then the hook that holds it
OUTPUT_BYTES = 1
OUTPUT_SCALE = 2
OUTPUT_ZERO = 3
OUTPUT_TYPE = 4
OUTPUT_SHAPE = 5
OUTPUT_CLASS_STEP = 6  # values from one class to the next
OUTPUT_CLASSES = 7
OUTPUT_GRID = 8  # None, unless it is a map whose channels do not come last
OUTPUT_REGION = 9  # None, or the left and top that --region kept and the whole map's size
OUTPUT_IS_PLANAR = 10  # the first bundles of format 1 say this of a channels-first map
OUTPUT_IS_INDEX = 11  # it holds the number of one class, and no score

# The fields of the manifest's `state`. Its offsets count from the start of the tables.
STATE_RUNS = 0
STATE_START = 1
STATE_STOP = 2
STATE_SPOILS = 3  # 1 if a frame that stops part-way leaves the state unusable
STATE_IS_SPOILT = 4  # the board's own note that one has

# Networks that share an arena share a guard, which is a list of these.
GUARD_IDLE = 0  # what to call after the lock was refused
GUARD_RELEASE = 1  # and after it was taken
GUARD_ACQUIRE = 2
GUARD_CLAIM = 3  # the serial of the network whose frame is being fed or awaited, or 0

# The steps of loading share a job, which is a list of these. Each drops what no later one needs.
JOB_SOURCE = 0  # the caller's path or buffer
JOB_ARENA = 1
JOB_ENGINE = 2
JOB_MODULES = 3  # the names of those that were imported beforehand
JOB_BUNDLE = 4
JOB_MANIFEST = 5
JOB_MARK = 6  # part of the bundle's checksum, to notice a file that is replaced after its check
JOB_RAM = 7  # the heap that the bundle needs
JOB_ARENA_BYTES = 8
JOB_IS_PACKED = 9  # whether RAM is so short that packing.py must import the next step
JOB_FIELDS = 10
FINISHING_WORDS = 750  # the heap that the last step takes, besides a buffer for the largest read

# What refusals.py has a message for.
WRONG_FRAME = 0
JPEG_FRAME = 1
NEEDS_BUFFER = 2
STREAM_ENDED = 3
CLOSED = 4
NO_FRAME = 5
RESIZED = 6
BUNDLE_CHANGED = 7
NO_OUTPUTS = 8
LOAD_IN_USE = 9
MISALIGNED = 10
LOAD_FAILED = 11
FOREIGN_RUNTIME = 12
SPOILT_STATE = 13

SAMPLE_SPACING = 120  # a board checks one word in this many, so one in every sector of a read
# The words of the array that weight_checks.py works on.
CHECKS_NEXT = 0  # the index of the digest that the next read must have
CHECKS_FOUND = 1  # the latest read's digest
CHECKS_HEADER = 2  # the index of the header's digest, which is the last
CHECKS_DIGESTS = 3  # one for each read in a frame
# What it says of a read.
READ_SAME = 0
READ_CHANGED = 1
READ_LAST = 2  # it is the same, and the header comes next

# The bytes of a run's header count its copied words and its words of nibbles. The third flips
# the top bit of each byte that the nibbles give.
NIBBLE_NARROW_SHIFT = 8
NIBBLE_FLIP_SHIFT = 16
NIBBLE_LOWEST = 120  # the byte that a nibble of 0 stands for, before any flip

TICKS_MASK = 0x3FFFFFF  # no port's millisecond clock wraps sooner

# Viper's depthwise kernel takes its weights in blocks of this many channels.
DEPTHWISE_BLOCK = 32

WARP_POSITION_BITS = 18  # of fraction, in a transform's words
WARP_LINE_SHIFT = 5  # a line of the warp's cache is 32 pixels
# The words of the array from which warp_store.py's viper functions read the warp's plan.
FIGURE_WIDTH = 0
FIGURE_HEIGHT = 1
FIGURE_UPPER_ROWS = 2
FIGURE_PIXEL_BYTES = 3
FIGURE_EDGE = 4
FIGURE_SLOTS = 5
FIGURE_TAGS_AT = 6
FIGURE_LINES_AT = 7
FIGURE_GATHERED_AT = 8
FIGURE_CORNERS = 9
FIGURE_ROW_SLOTS = 10
FIGURE_ROW_AT = 11
FIGURE_NEXT_CORNER = 12

# The words of the array with which a listener gathers a frame.
GATHER_WIDTH = 0  # the bytes in a sample
GATHER_GAIN = 1
GATHER_SAMPLES = 2  # in a frame
GATHER_SHARED = 3  # the samples that two frames share
GATHER_FILLED = 4
GATHER_SPLIT = 5  # the bytes that it has of an unfinished sample
# The words of a trigger. Its scores are as stored, and its times are in steps.
TRIGGER_LIMIT = 0  # A sum of scores fires if it is higher.
TRIGGER_REST = 1
TRIGGER_RESTING = 2
TRIGGER_WAITING = 3
TRIGGER_MOST = 4  # the highest sum at the latest step
TRIGGER_STEPS = 5  # in each sum
TRIGGER_SLOT = 6  # of the oldest score
TRIGGER_END = 7
TRIGGER_WORDS = 8  # From here on, each word has its class, its sum and its latest scores.
