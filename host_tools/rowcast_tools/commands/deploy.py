"""From a model to a tested network on a board, in one call."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ..bundle.container import open_bundle
from ..device.connection import connect
from ..device.detection import board_at
from ..device.install import Confirm, Installation, Pushed
from ..device.overwriting import Overwriting
from ..device.romfs import NoRoomInRom
from ..device.storage import Progress
from ..device.user_program import check_program, read_program
from ..device.verification import KernelsError
from ..files import BUNDLE, guard
from ..ir.report import Report
from ..options import Options
from ..targets.cores import CORES
from .compile import compile_model


class Deployed(Pushed):
    bundle: str  # its path on this computer
    report: Report
    notes: list[str]


def deploy_model(
    model: str | Path,
    port: str | None = None,
    options: Options | None = None,
    output: str | Path | None = None,
    main: str | Path | None = None,
    confirm: Confirm | None = None,
    progress: Progress | None = None,
    transport: str = "mpremote",
    force: bool = False,
    overwrite: Confirm | None = None,
) -> Deployed:
    """Compiles to `output`, then installs the runtime, the bundle and `main` as one change.

    `options.board` may be "auto", as it is without options. If the board cannot take the default
    weights or kernels, the model is compiled again with others, and the outcome's `notes` say so.
    If two copies do not fit, `overwrite` is asked whether the old one may go first.
    """
    options, output = options or Options(board="auto"), output or f"{Path(model).stem}.rcb"
    guard(BUNDLE, output, inputs=(model, main, options.labels))
    program, notes = read_program(main) if main else None, []
    overwriting = Overwriting(overwrite)
    with connect(port, transport) as connection:
        if main and program:
            check_program(connection, program, main)
        if options.board == "auto":
            options = replace(options, board=board_at(connection, whole_flash=True))
        while True:
            report = compile_model(model, output, options)
            bundle = open_bundle(output)
            installation = Installation(connection, progress, force, overwriting)
            installation.add_runtime(bundle)
            installation.add_bundle(bundle)
            if program is not None:
                installation.add_program(program.encode(), confirm)
                confirm = _agreed
            try:
                outcome = installation.finish()
                break
            except NoRoomInRom:
                if options.weights:
                    raise
                notes.append("The bundle does not fit the ROMFS, so it reads weights from a file.")
                options = replace(options, weights="file")
            except KernelsError as error:
                scalar = CORES[bundle.board.core].without_vectors
                if scalar and "alignment" in bundle.manifest:  # Only vector code asks for one.
                    notes.append(f"Vector code {error.finding} here, so scalar code replaced it.")
                    options = replace(options, board=replace(bundle.board, core=scalar))
                    continue
                if options.kernels or "native" not in bundle.manifest:
                    raise
                notes.append(f"Native code {error.finding} here, so the bundle uses viper.")
                options = replace(options, kernels="viper")
    if not options.kernels and "native" not in bundle.manifest:
        notes.append("This CPU has no native back end, so the bundle uses viper.")
    return {**outcome, "bundle": str(output), "report": report, "notes": notes}


def _agreed(question: str) -> bool:
    """The answer on a second attempt, which must not ask again."""
    return True
