"""The bundle file: a header, a directory of checksummed sections, and the sections."""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

import rowcast
from rowcast import layout
from rowcast.bundle import Bundle
from rowcast.identity import head_of_file, identity_in

from ..errors import RowcastError
from ..ir.manifest import Manifest
from ..ir.report import Report
from ..options.identity import IdentityOptions
from ..targets.boards import Board

_FORMAT_1_LOADING_BYTES = 12288  # the most that `load` borrows for a bundle of format 1
_MAX_TEXT_BYTES = 120  # A name and a version together stay within layout.MAX_IDENTITY_BYTES.


def json_section(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), sort_keys=True).encode()


def identity_section(options: IdentityOptions) -> bytes:
    """It is empty by default, so that a bundle's bytes do not depend on any file's name."""
    texts = {"--name": options.name, "--version": options.version}
    for flag, text in texts.items():
        if text is not None and not (
            isinstance(text, str)
            and text.isprintable()
            and 0 < len(text.encode()) <= _MAX_TEXT_BYTES
        ):
            raise RowcastError(
                f"{flag} must be one line of printable text, of 1 to {_MAX_TEXT_BYTES} bytes."
            )
    lines = "".join(f"{text or ''}\n" for text in texts.values())
    return lines.encode() if any(texts.values()) else b""


def join_sections(sections: Mapping[int, bytes], alignment: int = 4) -> bytes:
    """The weights start at a multiple of `alignment`."""
    start = layout.BODY_START
    entries, body = {}, b""
    # The weights come first. Each frame ends by reading the header, so the next need not seek far.
    # Only the manifest, which spaces do not change, can go before them to align them.
    leading = [layout.SECTION_MANIFEST] * (alignment > 4) + [layout.SECTION_WEIGHTS]
    if sections.get(layout.SECTION_IDENTITY):  # A board reads it before it takes an update.
        leading.insert(0, layout.SECTION_IDENTITY)
    for index in dict.fromkeys([*leading, *range(layout.SECTIONS)]):
        data = sections.get(index, b"")
        # Padding would be the only bytes that no checksum covers, so it belongs to the section.
        multiple = alignment if index == layout.SECTION_MANIFEST else 4
        data += b" " * (-(start + len(body) + len(data)) % multiple)
        place = start + len(body), len(data)
        entries[index] = struct.pack(layout.SECTION_FORMAT, *place, crc32(data))
        body += data
    directory = b"".join(entries[index] for index in range(layout.SECTIONS))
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
        with closing(Bundle(path)) as bundle:
            manifest = bundle.manifest()
            report = json.loads(bundle.section(layout.SECTION_REPORT))
            labels = bundle.section(layout.SECTION_LABELS).decode().split("\n")[:-1]
        report["name"], report["version"] = identity_in(head_of_file(str(path)), Path(path).name)
    except rowcast.Error as error:
        raise RowcastError(f"{path}: {error}.") from None
    report["bundle_bytes"] = Path(path).stat().st_size
    if "loading" not in report["ram"]:
        _upgrade_report(report)
    return BundleFile(Path(path), manifest, report, labels)


def _upgrade_report(report: Report) -> None:
    """Gives the report of a format 1 bundle what that format left out."""
    report["ram"]["loading"], report["ram"]["weights"] = _FORMAT_1_LOADING_BYTES, 0
    report["ram_bytes"] += _FORMAT_1_LOADING_BYTES
    for index, layer in enumerate(report["layers"]):
        layer.setdefault("number", index)


def inspect_bundle(bundle: str | Path) -> Report:
    """The compiler's report: sizes, layers and the plan."""
    return open_bundle(bundle).report
