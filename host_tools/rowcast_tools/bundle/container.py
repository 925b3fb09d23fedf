"""The bundle file: a header, a directory of checksummed sections, and the sections."""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

import rowcast
from rowcast import layout
from rowcast.bundle import Bundle

from ..errors import RowcastError
from ..ir.layer import aligned
from ..ir.manifest import Manifest
from ..ir.report import Report
from ..targets.boards import Board


def json_section(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), sort_keys=True).encode()


def join_sections(sections: Mapping[int, bytes]) -> bytes:
    start = layout.HEADER_BYTES + layout.SECTIONS * layout.SECTION_BYTES
    directory, body = b"", b""
    for index in range(layout.SECTIONS):
        data = sections.get(index, b"")
        # Padding would be the only bytes that no checksum covers, so it belongs to the section.
        data = data.ljust(aligned(len(data)), b" ")
        directory += struct.pack(layout.SECTION_FORMAT, start + len(body), len(data), crc32(data))
        body += data
    size = start + len(body)
    if size > layout.MAX_BUNDLE_BYTES:
        raise RowcastError(
            f"The bundle would take {size:,} bytes, and the limit is "
            f"{layout.MAX_BUNDLE_BYTES:,}. Use a model with fewer weights."
        )
    fields = (layout.MAGIC, layout.FORMAT_VERSION, layout.SECTIONS, size, crc32(directory))
    return struct.pack(layout.HEADER_FORMAT, *fields) + directory + body


@dataclass(frozen=True)
class BundleFile:
    """A checked bundle. The board reads the manifest; the report is for the host alone."""

    path: Path
    manifest: Manifest
    report: Report
    labels: list[str]

    @property
    def board(self) -> Board:
        return Board(**self.report["board"])


def open_bundle(path: str | Path) -> BundleFile:
    if not Path(path).is_file():
        raise RowcastError(f"There is no bundle at {path}. Make one with `rowcast compile`.")
    try:
        bundle = Bundle(path)
    except rowcast.Error as error:
        raise RowcastError(f"{path}: {error}.") from None
    try:
        report = json.loads(bundle.section(layout.SECTION_REPORT))
        report["bundle_bytes"] = Path(path).stat().st_size
        for index, layer in enumerate(report["layers"]):
            layer.setdefault("number", index)  # the first bundles of format 1 have none
        labels = bundle.section(layout.SECTION_LABELS).decode().split("\n")[:-1]
        return BundleFile(Path(path), bundle.manifest(), report, labels)
    finally:
        bundle.close()


def inspect_bundle(bundle: str | Path) -> Report:
    """The compiler's report: sizes, layers and the plan."""
    return open_bundle(bundle).report
