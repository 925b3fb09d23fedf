"""The page of `rowcast watch`: in a browser, and what its server and its folder refuse."""

import json
import time
from collections import Counter
from datetime import datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from rowcast_tools import RowcastError, watch_camera
from rowcast_tools.commands.watching import album as albums
from rowcast_tools.commands.watching import feeds, session
from rowcast_tools.commands.watching.album import Album
from rowcast_tools.device import relay
from rowcast_tools.pictures.formats import parse_camera
from support.browser import open_browser, resize
from support.watching import OV7670, camera_board, colour_bundle, frame_for, install, scene

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")
START = datetime(2026, 1, 1)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def browser():
    with open_browser() as opened:
        yield opened


def test_the_page_shows_answers_and_saves_photos(browser, new_board, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "_MOST_FRAMES_A_SECOND", 4)  # which spares the CPU
    # This camera sends its bytes in the other order than its preset says.
    board = camera_board(new_board, frames=[frame_for("rgb565le:80x60")])
    install(board, colour_bundle(tmp_path, labels=[f"{MARKUP}{number}" for number in range(3)]))
    (link := tmp_path / "port").symlink_to(board.port)
    photos = tmp_path / "photos"

    def read(expression):
        return browser.execute_script(
            f"const $ = (s) => document.querySelector(s); return {expression}"
        )

    def expect(expression):
        """The limit only ends a failing test."""
        WebDriverWait(browser, 300, 0.1).until(lambda _: read(expression), expression)

    def expect_text(selector, text):
        expect(f"$({selector!r})?.innerText.includes({text!r})")

    def press(*keys):
        ActionChains(browser).send_keys(*keys).perform()

    def expect_a_new_frame():
        """A frame is saved only once."""
        expect("!$('[aria-busy]')")
        expect(f"$('#frame').dataset.number > {watch.state()['live']['number']}")

    def add_class(name):
        browser.find_element("id", "name").send_keys(name, Keys.ENTER)
        expect_text("#classes", name)
        expect("document.activeElement != $('#name')")

    with watch_camera(port=link) as watch:
        resize(browser, 360, 740)
        browser.get(watch.url)
        expect_text("#verdict", MARKUP)
        expect_text("#rate", "frames/s")
        expect_text("#facts", "on the board")
        expect("$('#frame').naturalWidth == 640 && $('#seen').naturalWidth == 4")

        read("$('input[name=order]:checked').focus()")
        press(Keys.ARROW_RIGHT)
        expect_text("#deploy", "--camera rgb565le:80x60")

        add_class("cat & dog's")
        press("1")
        expect_text("#classes", "1 photo")
        expect_a_new_frame()
        press("1")
        expect_text("#classes", "2 photos")
        press("u")
        expect_text("#outcome", "Removed")
        (saved,) = photos.glob("cat & dog's/*.png")
        assert np.abs(np.asarray(Image.open(saved), int) - scene(parse_camera(OV7670))).max() < 8

        add_class("m" * 60)
        read("$('#classes li:last-child button').focus()")
        expect_a_new_frame()
        press(Keys.ENTER)
        expect_text("#classes li:last-child", "1 photo")
        assert read("document.documentElement.scrollWidth") <= 360
        # The buttons below the answers must not move when the answers change.
        height = "$('#model').offsetHeight"
        assert read(f"{height} == ($('#answers').replaceChildren(), {height})")
        assert read("document.images.length") == 2 and browser.get_log("browser") == []

        browser.find_element("id", "name").send_keys("../outside", Keys.ENTER)
        expect_text("#outcome", "none of /")
        assert sorted(path.name for path in photos.iterdir()) == ["cat & dog's", "m" * 60]

        # While a whole frame is fetched, a second press must not wait for some later scene.
        monkeypatch.setattr(relay, "_SECONDS_A_FRAME", 0)
        twice = "[1, 2].map((n) => $(`#classes li:nth-child(${n}) button`).click())"
        expect(f"$('#facts').innerText.includes('1 pixel in') && {twice}")
        expect_text("#classes li:first-child", "2 photos")
        expect("!$('[aria-busy]')")
        assert len(list(photos.glob("*/*"))) == 3

        link.unlink()
        board.unplug_at = board.received + 1
        expect_text("#status", "Reconnecting")
        board.replug()
        link.symlink_to(board.port)
        expect_text("#status", "Live")
    expect_text("#status", "Stopped")


def test_the_server_answers_only_its_own_page(tmp_path):
    Image.new("RGB", (8, 8)).save("black.png")
    with watch_camera(port=".") as watch:
        address = urlsplit(watch.url)
        own, home = f"http://{address.netloc}", address.path

        def ask(path, body=None, **headers):
            connection = HTTPConnection(address.netloc)
            data = None if body is None else json.dumps(body).encode()
            headers = {"Content-Type": "application/json"} | headers
            connection.request("POST" if data else "GET", path, data, headers)
            with connection.getresponse() as reply:
                assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
                return reply.status

        cat = {"name": "cat"}
        assert address.hostname == "127.0.0.1" and ask(home) == ask(f"{home}page.js") == 200
        assert ask("/") == ask("/guess/state") == ask("/guess/save", cat, Origin=own) == 403
        assert ask(home, Host=f"example.test:{address.port}") == 403
        assert ask(f"{home}state", Origin="http://example.test") == 403
        assert ask(f"{home}save", cat) == ask(f"{home}save", cat, Origin="null") == 403
        assert ask(f"{home}../server.py") == 404
        assert ask(f"{home}save", {"name": "x" * 5000}, Origin=own) == 413
        assert (
            ask(f"{home}save", {"name": 7}, Origin=own) == ask(f"{home}save", [], Origin=own) == 400
        )
        assert ask(f"{home}order", {"order": "yuyv"}, Origin=own) == 409
        assert not (tmp_path / "photos").exists()
        assert ask(f"{home}save", cat, Origin=own) == 200
    assert len(list(tmp_path.glob("photos/cat/*.png"))) == 1


def test_a_press_saves_the_frame_that_was_shown_and_only_once(monkeypatch):
    monkeypatch.setattr(feeds, "_SECONDS_A_PICTURE", 0)
    for level in range(200):
        Image.new("L", (2, 2), level).save(f"{level:03}.png")
    with watch_camera(port=".", camera="gray:2x2") as watch:
        shown = watch.state()["live"]
        number, level = shown["number"], int(shown["note"][-7:-4])
        watch.state(watch.state()["version"])
        assert Image.open(watch.save("cat", number)).getpixel((0, 0)) == (level,) * 3
        with pytest.raises(RowcastError, match="saved already"):
            watch.save("dog", number)
        with pytest.raises(RowcastError, match="has gone"):
            watch.save("dog", -1)
        watch._session.take_back()
        assert Image.open(watch.save("dog", number)).getpixel((0, 0)) == (level,) * 3


def save(album, name, data=b"photo", pause=60):
    return album.save(name, data, ".png", time.monotonic() + pause)


NOT_NAMES = ["", " ", ".", "..", "../up", "a/b", "a\\b", "/tmp", "C:", "con", "NUL.txt", "com1"]
NOT_NAMES += ["dot.", ".hidden", "__MACOSX", "two\nlines", "a\0", "\ud800", "x" * 61, MARKUP]


@pytest.mark.parametrize("name", NOT_NAMES, ids=ascii)
def test_a_name_that_is_no_plain_folder_is_refused(tmp_path, name):
    with pytest.raises(RowcastError, match="A class's name"):
        save(Album(tmp_path / "photos"), name)
    assert not list(tmp_path.iterdir())


def test_names_that_a_filesystem_might_confuse_are_one_class(tmp_path):
    (tmp_path / "Cafe\u0301").mkdir()
    album = Album(tmp_path)
    for name in ("café", " CAFÉ ", "猫"):
        save(album, name)
    assert album.counts == Album(tmp_path).counts == {"Cafe\u0301": 2, "猫": 1}


def test_a_link_is_never_written_through(tmp_path):
    for name in ("photos", "elsewhere"):
        (tmp_path / name).mkdir()
    album = Album(tmp_path / "photos")
    album.add_class("cat")
    (tmp_path / "photos/cat").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(RowcastError, match="is a link"):
        save(album, "cat")
    first = save(album, "dog")
    first.with_name(first.name.replace("_001", "_002")).symlink_to(tmp_path / "elsewhere/new")
    assert save(album, "dog", pause=-60).name == first.name.replace("_001", "_003")
    assert not list((tmp_path / "elsewhere").iterdir())


def test_steady_presses_make_several_bursts(tmp_path, monkeypatch):
    """A class that was all one burst would get no score."""
    now, names, photos = [0.0], [], Album(tmp_path)
    monkeypatch.setattr(albums, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(
        albums, "datetime", SimpleNamespace(now=lambda: START + timedelta(0, now[0]))
    )
    for press in range(15):
        now[0] = press * 0.9
        names.append(photos.save("cat", b"photo", ".png", now[0]).stem[:-4])
    assert list(Counter(names).values()) == [5, 5, 5]


def test_only_unchanged_photos_of_this_run_are_taken_back():
    older, album = save(Album(Path("photos")), "cat", b"older"), Album(Path("photos"))
    edited, _ = save(album, "cat"), save(album, "dog")
    edited.write_bytes(b"edited")
    album.take_back()
    for message in ("has been edited", "no photo"):
        with pytest.raises(RowcastError, match=message):
            album.take_back()
    assert [path.read_bytes() for path in (older, edited)] == [b"older", b"edited"]
    assert album.counts == {"cat": 2, "dog": 0} and not Path("photos/dog").exists()
