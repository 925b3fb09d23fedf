"""The report: the JSON section of a bundle that only the host reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict


class PortReport(TypedDict):
    name: str
    node: int
    shape: Sequence[int]
    dtype: str
    axes: Mapping[str, int | None]
    scale: float
    zero_point: int


class LayerReport(TypedDict):
    """The rest of the report names a layer by its position in `layers`, not by its `number`."""

    number: int  # what users see and give; the tiles of one layer share it
    name: str
    op: str
    sources: Sequence[int]
    shape: Sequence[int]
    macs: int
    units: int
    planned_cycles: int
    weight_bytes: int
    skipping_rows: NotRequired[int]  # if it skips zeros, the source rows that each unit reads
    ring: tuple[int, int]  # its offset in the arena, and its rows


class SegmentReport(TypedDict):
    first: int
    last: int
    nodes: Sequence[int]
    bytes: int
    planned_cycles: int
    pass_channels: int
    strip_rows: NotRequired[int]  # if it makes its passes over so many rows at a time
    extents: Sequence[tuple[str, int, int, int]]  # a kind, a node or -1, an offset and a size


class RamReport(TypedDict):
    arena: int
    code: int
    tables: int
    weights: int  # held weights, or mapped ones on a board with no ROMFS for them
    loading: int  # what `load` borrows


class CallReport(TypedDict):
    cycles: int
    layer: int


class MethodReport(TypedDict):
    arena_bytes: int
    cycles: int
    latency: int


class TilesReport(TypedDict):
    first: str
    last: str
    layers: int
    columns: int
    rows: int


class PlanReport(TypedDict):
    """Why this plan was chosen, and what the other methods would need."""

    call_ms: int
    priority: str
    method: str
    methods: Mapping[str, MethodReport | None]
    reason: str
    tiles: Sequence[TilesReport]
    curve: Sequence[tuple[int, int]]  # arena bytes against cycles
    cores: NotRequired[int]
    two_core_cycles: NotRequired[int]  # an estimate, if the plan leaves a second core idle


class Listening(NamedTuple):
    """When a step's scores count as a word. The fields are the arguments of `trigger_for`."""

    cutoff: float
    mean_ms: int
    rest_ms: int
    hop_ms: int
    wait_ms: int  # from the first step to the first whose window is all real sound
    words: Sequence[int]  # the classes that may fire
    zero: int
    unit: float

    def share_of_core(self, cycles: float, clock_mhz: float) -> float:
        """For a step of that many cycles. The listener's own were fitted to a Pico's firmware."""
        return (cycles + 20_000 + 640 * self.hop_ms) / (1000 * clock_mhz * self.hop_ms)


class FramesReport(TypedDict):
    """The frames that the bundle takes. From this the host turns pictures into frames."""

    camera: str | None
    pixels: str | None
    pixel_range: Sequence[float] | None
    normalisation: str | None
    picture: Sequence[int] | None
    planes: bool
    inputs: NotRequired[Sequence[Sequence[Any]]]  # an `InputPlace` each, if there are several
    microphone: NotRequired[str]
    listening: NotRequired[Listening]  # a plain list, once it is stored
    settings: Mapping[str, Any]  # the camera's options that were given


class WarpReport(TypedDict):
    upper_rows: int
    state_bytes: int
    cache_lines: int


class RegionReport(TypedDict):
    """Where an output that --region cut down lies in the whole map."""

    left: int
    top: int
    whole_width: int
    whole_height: int


class CodeReport(TypedDict):
    bytes: int
    style: str
    # Format 1 lacks this, since its routines lie in a module.
    resident: NotRequired[bool]  # its routines lie in the tables, and not among the weights
    routines: Mapping[str, tuple[int, int]]  # each one's offset there, and its size
    layers: Sequence[str]  # each layer's routine


Holds = Literal["numbers", "probabilities", "choices"]


class OutputAgreement(TypedDict):
    name: str
    holds: Holds
    snr_db: float
    largest_error: float
    top1: float | None  # how often the best class is the same, if the output has class scores
    choices: int
    choices_changed: int


class Accuracy(TypedDict):
    """The shares of the labelled samples that each model gets right, and would get by chance."""

    samples: int
    largest_class: int
    float_by_pixel_range: NotRequired[Mapping[str, float]]
    quantized: float
    quantized_chance: float
    float_chance: float
    float: float


class LayerLoss(TypedDict):
    name: str
    snr_db_before: float
    snr_db: float


class Agreement(TypedDict):
    """How closely the quantised model follows the float one."""

    samples: int
    outputs: Sequence[OutputAgreement]
    accuracy: Accuracy | None
    worst_layers: Sequence[LayerLoss]


class QuantizationReport(Agreement):
    samples_found: int
    samples_used: int
    unlabelled: NotRequired[str]  # why the samples' folders were not taken for classes
    poor: Sequence[str]


class Report(TypedDict):
    name: str  # This and the version are not stored here, but in a section of their own.
    version: str
    board: Mapping[str, Any]  # the fields of its profile
    kernels: str
    weights: str
    source: str
    arena_bytes: int
    ram_bytes: int
    bundle_bytes: int  # it is not stored, but taken from the file
    frame_bytes: int
    ram: RamReport
    pieces: Sequence[int]
    span: int  # the arena's offsets run up to this
    macs: int
    macs_executed: int
    planned_cycles: int
    planned_latency: int
    longest_call: CallReport
    frames: FramesReport
    input: PortReport
    outputs: Sequence[PortReport]
    layers: Sequence[LayerReport]
    segments: Sequence[SegmentReport]
    plan: PlanReport
    inexact: NotRequired[Sequence[str]]
    quantization: NotRequired[QuantizationReport]
    code: NotRequired[CodeReport]
    warp: NotRequired[WarpReport]
    taps: NotRequired[Mapping[str, int]]
    by_rows: NotRequired[Sequence[int]]
    stand_ins: NotRequired[Sequence[int]]  # the layer of each further node in the tables
    decoder: NotRequired[str]
    region: NotRequired[Sequence[RegionReport]]
    state_bytes: NotRequired[int]  # only for a model with state; `ram` counts them in `tables`
    takes_sequences: NotRequired[bool]  # each input is a whole one, so its state wants a reset
    hop_rows: NotRequired[int]
    slides: NotRequired[bool]
