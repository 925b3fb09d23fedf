"""`rowcast.update` takes a bundle from any stream, and whatever goes wrong, the old one stays."""

import errno
import io
import itertools
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace
from zlib import crc32

import pytest

import rowcast
from rowcast import update
from rowcast.identity import identity_of
from rowcast_tools.codegen.board_package.build import runtime_files
from rowcast_tools.device import flash_runtime, push_bundle
from rowcast_tools.device.connection import connect
from rowcast_tools.device.install import Installation
from rowcast_tools.errors import RowcastError
from support import ROOT, unix_port
from support.bundles import build
from support.cameras import mirror
from support.cuts import survives_cuts
from support.deploying import checksums, execute, large_bundle, self_test, spoil_self_tests
from support.random_layers import dense, image
from support.scenes import run_with_driver


def small_bundle(folder, version, inputs=4, outputs=2, **options):
    model = dense(image(inputs, inputs, 1).reshape(1, -1), outputs).to_bytes()
    options = {"board": "unix", "version": version, "labels": [version] * outputs} | options
    return build(folder, model, f"{version}.rcb", **options).path


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    return {version: small_bundle(folder, version).read_bytes() for version in ("old", "new")}


@pytest.fixture
def path(bundles, tmp_path_factory):
    """A bundle that is alone in its folder, as it must be at the end of the test too."""
    path = tmp_path_factory.mktemp("board") / "net.rcb"
    path.write_bytes(bundles["old"])
    yield str(path)
    assert list(path.parent.iterdir()) == [path]


def assert_refused(path, stream, message, **arguments):
    before = Path(path).read_bytes()
    with pytest.raises(rowcast.Error, match=message):
        update.install(stream, path, **arguments)
    assert Path(path).read_bytes() == before


def trickling(file, method):
    """It gives short reads, and now and then has nothing yet."""
    sizes = itertools.cycle([1, 700, None, 3, 5000, errno.EAGAIN, 64])

    def read(wanted):
        size = next(sizes)
        if size == errno.EAGAIN:
            raise OSError(size, "")
        if size and method == "read":
            return file.read(min(size, wanted))
        return size and file.readinto(wanted[:size])

    return SimpleNamespace(**{method: read})


@pytest.mark.parametrize("kind", ["readinto", "read", "response"])
def test_it_takes_the_bundle_and_no_more_from_a_slow_stream(bundles, path, kind):
    file, steps = io.BytesIO(bundles["new"] + b"what follows"), []
    stream = SimpleNamespace(raw=file) if kind == "response" else trickling(file, kind)
    assert update.install(stream, path, progress=lambda *step: steps.append(step)) == ("net", "new")
    assert (Path(path).read_bytes(), file.read()) == (bundles["new"], b"what follows")
    assert steps[-1] == (len(bundles["new"]),) * 2


def test_a_socket_need_not_close_and_may_time_out(bundles, path):
    near, far = socket.socketpair()
    with near, far:
        far.sendall(bundles["new"] + bundles["old"][:200])
        near.settimeout(0.01)
        assert update.install(near, path) == ("net", "new")
        assert_refused(path, near, "failed with TimeoutError.* after 200 bytes")


def test_a_stream_that_ends_at_any_byte(bundles, path):
    for size in range(len(bundles["new"])):
        assert_refused(path, io.BytesIO(bundles["new"][:size]), f"ended after {size} bytes")


def test_a_damaged_byte_anywhere(bundles, path):
    data = bundles["new"]
    for at in [*range(100), *range(100, len(data), 37)]:
        damaged = data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]
        assert_refused(path, io.BytesIO(damaged), "damaged|not a bundle|is unknown")


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        (io.BytesIO(b"<html>Not found</html>"), "not a bundle, since it starts with b'<htm'"),
        (io.StringIO("RCST"), "binary mode"),
        ("new.rcb", "must be a stream"),
        (SimpleNamespace(readinto=lambda target: None), "stalled after 0 bytes"),
    ],
)
def test_what_is_no_bundle_or_no_stream(path, stream, message):
    assert_refused(path, stream, message, timeout=0)


def test_a_file_of_another_kind_is_kept(bundles, path):
    Path(path).write_text("import mine")
    assert_refused(path, io.BytesIO(bundles["new"]), "is not a bundle, and would be lost")


def test_a_bundle_that_is_declined_is_hardly_read(bundles, path):
    stream, seen = io.BytesIO(bundles["new"]), []
    assert update.install(stream, path, accept=lambda *identity: seen.append(identity)) is None
    assert (seen, identity_of(path)) == ([("net", "new")], ("net", "old"))
    assert stream.tell() < 100


def test_the_old_network_runs_until_the_new_bundle_has_arrived_whole(bundles, path, tmp_path):
    with rowcast.load(path) as net:

        def run(*step):
            net.run(bytes(net.frame_bytes))
            assert net.top()[0] == "old"

        assert_refused(path, io.BytesIO(bundles["new"][:-1]), "ended", net=net, progress=run)
        larger = small_bundle(tmp_path, "larger", inputs=5).read_bytes()
        assert_refused(path, io.BytesIO(larger), "frames of 25 bytes, not 16", net=net)
        run()
        update.install(io.BytesIO(bundles["new"]), path, net)
        with pytest.raises(rowcast.Error, match="closed"):
            run()


def test_a_failed_self_test(path, tmp_path, monkeypatch):
    spoil_self_tests(monkeypatch)
    assert_refused(path, io.BytesIO(small_bundle(tmp_path, "new").read_bytes()), "self-test failed")


@pytest.mark.parametrize("filesystem", ["littlefs", "fat"])
def test_a_power_cut_at_every_write(tmp_path, filesystem):
    for name, data in runtime_files("x64").items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    sizes = {"old": 100, "new": 180, "third": 2}
    paths = [small_bundle(tmp_path, version, outputs=size) for version, size in sizes.items()]
    script = Path(unix_port.__file__).with_name("update_cuts.py")
    command = [unix_port.find(), "-X", "heapsize=2M", script, filesystem, *paths]
    run = subprocess.run(command, env={"MICROPYPATH": tmp_path}, capture_output=True, text=True)
    assert not run.returncode, run.stdout + run.stderr
    rounds = [line.split() for line in run.stdout.splitlines()]
    changes = [[version for version, _ in itertools.groupby(each)] for each in rounds]
    assert changes == [["old", "new"], ["new", "third"]][: 1 + (filesystem == "fat")]
    assert len(rounds[0]) > 20


def send(board, path):
    """Updates the board from its serial line."""
    data = path.read_bytes()
    with connect(board.port) as connection:
        connection.require("receiver")
        connection.execute("from rowcast.update import install")
        connection.feed(f"install(Receiver({len(data)}, 600))", data, 600)


def working_board(new_board, bundle, **settings):
    """It has only the modules that `deploy` would install."""
    board = new_board(**settings)
    with connect(board.port) as connection:
        installation = Installation(connection, None, False)
        installation.add_runtime(bundle)
        installation.add_bundle(bundle)
        installation.finish()
    return board


@pytest.mark.parametrize("fault", ["cable", "power"])
def test_cuts_on_a_board(new_board, tmp_path, fault):
    board = working_board(new_board, large_bundle(tmp_path, 3))
    path = large_bundle(tmp_path, 12).path
    survives_cuts(board, lambda: send(board, path), fault)


def test_what_a_board_cannot_take_is_refused_and_nothing_is_lost(new_board, tmp_path):
    board = working_board(
        new_board, large_bundle(tmp_path, 3), flash_blocks=110, heap_bytes=150_000
    )
    before = checksums(board)
    soft = dense(image(2, 2, 1).reshape(1, -1), 3).softmax().to_bytes()
    for bundle, message in [
        (large_bundle(tmp_path, 400, "a"), r"needs \d+ bytes of flash beside the old bundle"),
        (large_bundle(tmp_path, 2, "b", board="pico"), r"for another CPU \(cortex-m0plus\)"),
        (large_bundle(tmp_path, 150, "c", weights="mapped"), "out of memory.*--weights file"),
        (build(tmp_path, soft, "d", board="unix"), "lacks rowcast.viper_softmax.*`rowcast flash`"),
    ]:
        with pytest.raises(RowcastError, match=f"On the board: .*{message}"):
            send(board, bundle.path)
        assert checksums(board) == before
    self_test(board)


def test_an_update_hides_a_bundle_in_romfs_and_leaves_it_whole(new_board, tmp_path):
    board = new_board(rom=b"\xff" * 40960)
    flash_runtime(board.port)
    push_bundle(large_bundle(tmp_path, 3, weights="mapped", version="1").path, board.port)
    question = "from rowcast.identity import identity_of\nprint(identity_of('net.rcb')[1])"
    assert execute(board, question) == "1"
    before, new = checksums(board), large_bundle(tmp_path, 4, weights="mapped", version="2").path
    send(board, new)
    assert checksums(board) == before | {"/net.rcb": crc32(new.read_bytes())}
    assert execute(board, question) == "2"


WIFI = """
STA_IF = 0

class WLAN:
    __init__ = active = connect = lambda *arguments: None
    isconnected = lambda self: True
"""
REQUESTS = """
class get:
    def __init__(self, url, timeout):
        self.raw = open("served", "rb")
        self.close = self.raw.close
"""


@pytest.mark.parametrize(
    ("version", "cut", "said", "label"),
    [
        ("2", 0, "installed ('person', '2')", "2"),
        ("2", 9, "no update: the stream ended", "1"),
        ("1", 9, "installed None", "1"),
    ],
)
def test_the_example_goes_on_with_the_right_network(tmp_path, version, cut, said, label):
    camera = "rgb565be:160x120"
    for name, each in {"person.rcb": "1", "served": version}.items():
        options = {"board": "unix", "camera": camera, "version": each}
        served = build(tmp_path, mirror((2, 2, 3)), name, [each] * 3, **options).path
    served.write_bytes(served.read_bytes()[: -cut or None])
    for name, text in {"camera": camera, "network.py": WIFI, "requests.py": REQUESTS}.items():
        (tmp_path / name).write_text(text)
    for name in ("frame0", "frame1"):
        (tmp_path / name).write_bytes(bytes(160 * 120 * 2))
    program = (ROOT / "boards/esp32/updating.py").read_text()
    first, message, second = run_with_driver(tmp_path, program, "esp32_camera")
    assert (first[0], message[: len(said)], second[0]) == ("1", said, label)
