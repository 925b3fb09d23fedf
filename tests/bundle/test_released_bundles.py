"""Bundles of every released format still open, and give the outputs that they were made with."""

import zipfile
from zlib import crc32

import pytest
from click.testing import CliRunner

import rowcast
from rowcast import layout, selftest
from rowcast_tools.bundle.container import open_bundle
from rowcast_tools.cli import main
from rowcast_tools.commands.running.local import emulated_core
from rowcast_tools.emulator.engine import EmulatedEngine
from support.released_bundles import FOLDER

RELEASED = [
    each for archive in sorted(FOLDER.glob("*.zip")) for each in zipfile.Path(archive).iterdir()
]


def test_the_current_format_has_its_archive():
    assert (FOLDER / f"format{layout.FORMAT_VERSION}.zip").is_file()


@pytest.mark.parametrize("released", RELEASED, ids=lambda each: each.name)
def test_a_released_bundle_passes_its_self_test(tmp_path, released):
    path = tmp_path / "net.rcb"
    path.write_bytes(released.read_bytes())
    bundle = open_bundle(path)
    vector, core = bundle.manifest["self_test"], emulated_core(bundle)
    with rowcast.load(path, engine=lambda *loaded: EmulatedEngine(*loaded, core)) as net:
        found = [0] * len(bundle.report["outputs"])
        for run in range(vector.get("runs", 1)):
            net.run(selftest.frame_for(net, vector, False, run))
            found = [crc32(net.stored(index), before) for index, before in enumerate(found)]
    assert found == vector["checksums"]
    for flags in ([], ["--html", str(tmp_path / "report.html")]):
        result = CliRunner().invoke(main, ["inspect", str(path), *flags], catch_exceptions=False)
        assert result.exit_code == 0
