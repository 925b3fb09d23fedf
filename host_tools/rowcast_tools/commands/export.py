"""Writes the runtime and bundles to a folder, for mpremote or for a firmware build."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import TypedDict
from zlib import crc32

from ..bundle.container import BundleFile, open_bundle
from ..codegen.board_package.build import can_freeze_viper, copyable_files, freezable_files
from ..device.detection import refuse_foreign
from ..device.runtime_update import stamp_file
from ..errors import RowcastError
from ..files import Kind, guard, write_whole
from ..targets.boards import Board
from .boards import load_board

_MODULE = "rowcast_bundles"
_MARK = ".rowcast-export"
_MAKE = f"SRC_USERMOD += $(USERMOD_DIR)/{_MODULE}.c\n"
_CMAKE = f"""\
add_library({_MODULE} INTERFACE)
target_sources({_MODULE} INTERFACE ${{CMAKE_CURRENT_LIST_DIR}}/{_MODULE}.c)
target_link_libraries(usermod INTERFACE {_MODULE})
"""
_BYTES_OBJECT = """\
static const byte data_{name}[] __attribute__((aligned(16))) = {{
{values}
}};
static const mp_obj_str_t object_{name} = {{{{&mp_type_bytes}}, 0, {size}, data_{name}}};
"""
_C_MODULE = """\
// Written by `rowcast export`. It holds only data.
#include "py/objstr.h"

{objects}
static const mp_rom_map_elem_t table[] = {{
{entries}
}};
static MP_DEFINE_CONST_DICT(globals, table);
const mp_obj_module_t {module}_module = {{{{&mp_type_module}}, (mp_obj_dict_t *)&globals}};
MP_REGISTER_MODULE(MP_QSTR_{module}, {module}_module);
"""


class Exported(TypedDict):
    folder: str
    files: list[str]
    sources: list[str]  # the argument of `rowcast.load` for each bundle, as Python source


def export_folder(
    folder: str | Path,
    bundles: Sequence[str | Path] = (),
    board: str | Path | Board | None = None,
    frozen: bool = False,
) -> Exported:
    """`board` is by default the first bundle's."""
    opened = [open_bundle(bundle) for bundle in bundles]
    if board is None and not opened:
        raise RowcastError("Name a bundle, or give --board to export the runtime alone.")
    profile = opened[0].board if board is None else load_board(board)
    for bundle in opened:
        refuse_foreign(bundle, profile.core, "that --board")
        if (
            frozen
            and "native" not in bundle.manifest
            and not can_freeze_viper(profile.architecture)
        ):
            raise RowcastError(
                f"{bundle.path} uses viper kernels, which cannot be frozen for {profile.core}. "
                "Compile it with --kernels native."
            )
    named = {_identifier(each) if frozen else each.path.name: each for each in opened}
    if len(named) < len(opened):
        raise RowcastError("Two of the bundles would have the same name. Rename one.")
    runtime = (freezable_files if frozen else copyable_files)(profile.architecture) | stamp_file()
    contents = {f"lib/{name}": data for name, data in runtime.items()}
    contents |= _for_freezing(named) if frozen else _for_copying(named, list(runtime))
    _replace_export(Path(folder), contents, bundles)
    sources = [f"{_MODULE}.{name}" if frozen else repr(name) for name in named]
    return {"folder": str(folder), "files": sorted(contents), "sources": sources}


def _identifier(bundle: BundleFile) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", bundle.path.stem).strip("_")
    return f"{name}_rcb" if name[:1].isalpha() else f"net_{name}_rcb"


def _for_copying(bundles: dict[str, BundleFile], runtime: list[str]) -> dict[str, bytes]:
    # mip installs into lib, and bundles belong in the folder above.
    urls = [[name, f"lib/{name}"] for name in runtime] + [[f"../{name}", name] for name in bundles]
    package = json.dumps({"version": version("rowcast"), "urls": urls}, indent=1).encode()
    return {name: each.path.read_bytes() for name, each in bundles.items()} | {
        "package.json": package
    }


def _for_freezing(bundles: dict[str, BundleFile]) -> dict[str, bytes]:
    objects, entries = [], [f"{{MP_ROM_QSTR(MP_QSTR___name__), MP_ROM_QSTR(MP_QSTR_{_MODULE})}},"]
    for name, bundle in bundles.items():
        if not bundle.manifest["mapped"]:
            raise RowcastError(
                f"{bundle.path} reads its weights from a file, and a frozen bundle is none. "
                "Compile it with --weights mapped."
            )
        data = bundle.path.read_bytes()
        lines = (",".join(map(str, data[at : at + 32])) for at in range(0, len(data), 32))
        objects.append(_BYTES_OBJECT.format(name=name, size=len(data), values=",\n".join(lines)))
        entries.append(f"{{MP_ROM_QSTR(MP_QSTR_{name}), MP_ROM_PTR(&object_{name})}},")
    source = _C_MODULE.format(
        module=_MODULE, objects="\n".join(objects), entries="\n".join(entries)
    )
    return {
        "manifest.py": (files("rowcast_boards") / "manifest.py").read_bytes(),
        f"{_MODULE}/{_MODULE}.c": source.encode(),
        f"{_MODULE}/micropython.mk": _MAKE.encode(),
        f"{_MODULE}/micropython.cmake": _CMAKE.encode(),
    }


def _replace_export(folder: Path, contents: dict[str, bytes], inputs: Sequence[str | Path]) -> None:
    """Replaces or removes only files that an earlier export wrote, and that nobody has edited.

    The mark is a hidden file that lists those files with their checksums.
    """
    mark = folder / _MARK
    try:
        lines = mark.read_text("utf-8", "replace").splitlines() if mark.exists() else []
        ours = {
            folder / line.partition("\t")[0]: line for line in lines if _is_as_marked(folder, line)
        }
        kind = Kind("as an earlier export left it", lambda path, _: path in ours or path == mark)
        changed = {
            folder / name: data
            for name, data in contents.items()
            if not _is_as_marked(folder, _mark_line(name, data))
        }
        guard(kind, *filter(Path.exists, changed), inputs=inputs)
        for path in set(folder.glob("lib/rowcast/*")) & set(ours):
            if path.relative_to(folder).as_posix() not in contents:
                path.unlink()
        for path in changed:
            path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RowcastError(
            f"Cannot write to {folder}: {error.strerror}. Choose a writable folder."
        ) from None
    # With the old lines beside the new, an export that is cut short can be repeated.
    lines = [_mark_line(name, data) for name, data in contents.items()]
    lines += [line for line in ours.values() if "\t" in line]
    write_whole(mark, "\n".join(dict.fromkeys(lines)).encode(errors="replace"), kind)
    for path, data in changed.items():
        write_whole(path, data, kind)


def _mark_line(name: str, data: bytes) -> str:
    return f"{name}\t{crc32(data)}"


def _is_as_marked(folder: Path, line: str) -> bool:
    """Whether the file is as that line of the mark says. A line may lack its checksum."""
    name = line.partition("\t")[0]
    path = folder / name
    return path.is_file() and line in (name, _mark_line(name, path.read_bytes()))
