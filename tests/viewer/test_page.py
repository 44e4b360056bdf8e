"""The viewer, as `counterflow view` serves it, in a real browser."""

import http.client
import re
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
from clips import encode, numbered, pan
from playwright.sync_api import expect, sync_playwright

import counterflow as cf

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-gpu", "--disable-quic"]
SPEED = np.array([1.0, 0.5])
expect.set_options(timeout=20_000)


@contextmanager
def viewer(video, *options):
    command = [sys.executable, "-m", "counterflow", "view", str(video), "--no-browser", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()  # as a crash would


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(viewport={"width": 1100, "height": 720}), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    yield page
    page.close()
    assert not faults


def on_screen(page, x, y, size):
    box = page.locator("#stage").bounding_box()
    scale = min(box["width"] / size[0], box["height"] / size[1])
    left, top = box["x"] + (box["width"] - scale * size[0]) / 2, box["y"] + (box["height"] - scale * size[1]) / 2
    return float(left + scale * (x + 0.5)), float(top + scale * (y + 0.5))


def drag(page, start, end, **button):
    page.mouse.move(*start)
    page.mouse.down(**button)
    page.mouse.move(*end, steps=3)
    page.mouse.up(**button)


def show(page, frame):
    page.fill("#frame", str(frame))
    page.keyboard.press("Enter")
    expect(page.locator("#stage")).to_have_attribute("data-frame", str(frame))


def number_on_show(page, size):
    places = [on_screen(page, x, 8, size) for x in range(4, 96, 8)]
    script = """(places) => {
        const stage = document.getElementById("stage"), box = stage.getBoundingClientRect();
        return places.map(([x, y]) => stage.getContext("2d").getImageData(x - box.left, y - box.top, 1, 1).data[1]);
    }"""
    return int((np.array(page.evaluate(script, places)) > 128) @ (1 << np.arange(12)))


def export(page, folder, title="CSV"):
    expect(page.locator("#work")).to_have_text("Saved")
    page.click("#export")
    with page.expect_download() as download:
        page.locator("#formats button").filter(has_text=title).click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


@pytest.mark.parametrize("kind", ["plain", "rotated", "variable-rate"])
def test_add_track_correct_undo_reload_and_export(page, tmp_path, kind):
    frames, size, options = pan(16, 128, 96, SPEED), (96, 128), {}
    frames[:, :16] = numbered(16)[:, :16]
    stamps = np.cumsum([0, *[20, 20, 150] * 5]).tolist() if kind == "variable-rate" else None
    if kind == "rotated":
        frames, options = np.rot90(frames, -1, (1, 2)), {"prepare": lambda stream: stream.set_display_rotation(90)}
    video, name = encode(tmp_path / "clip.mp4", frames, stamps=stamps, **options), "<img onerror=alert(1) src=x>"

    with viewer(video) as address:
        page.goto(address)
        for frame in (11, 3):
            show(page, frame)
            assert number_on_show(page, size) == frame
        page.fill("#new-name", name)
        page.mouse.click(*on_screen(page, 30, 60, size))
        expect(page.locator("#rows div")).to_have_text([name])
        page.fill("#new-name", "=1+1")
        page.mouse.click(*on_screen(page, 60, 90, size))
        expect(page.locator("#name")).to_have_value("=1+1")
        first = cf.Tracks.load(export(page, tmp_path))
        assert first.points.names == (name, "=1+1") and not page.locator("#rows img").count()
        assert first.xy[:, 0] == pytest.approx(np.add((30, 60), np.outer(np.arange(-3, 13), SPEED)), abs=0.7)
        assert first.time == pytest.approx(np.array(stamps) / 1000 if stamps else np.arange(16) / 25)

        show(page, 10)
        drag(page, on_screen(page, *first.xy[10, 0], size), on_screen(page, 20, 100, size))
        expect(page.locator("#anchors span")).to_have_count(2)
        fixed = cf.Tracks.load(export(page, tmp_path))
        assert fixed.xy[[10, 14], 0] == pytest.approx(np.array([(20, 100), (24, 102)]), abs=0.7)
        assert np.array_equal(fixed.xy[:, 1], first.xy[:, 1])
        page.keyboard.press("Control+z")
        expect(page.locator("#anchors span")).to_have_count(1)
        page.reload()
        expect(page.locator("#stage")).to_have_attribute("data-frame", "10")
        assert np.array_equal(cf.Tracks.load(export(page, tmp_path)).xy, first.xy)

    with viewer(video) as address:
        page.goto(address)
        page.click("#redo")
        expect(page.locator("#redo")).to_be_disabled()
        assert np.array_equal(cf.Tracks.load(export(page, tmp_path, "NumPy")).xy, fixed.xy)


def test_box_zoom_keys_doubt_counterfactual_and_cancel(page, tmp_path):
    size, loop = (128, 96), pan(12, speed=(3, 0))
    with viewer(encode(tmp_path / "clip.mp4", [*loop, *loop[::-1]] * 100, options={"preset": "ultrafast"})) as address:
        page.goto(address)
        show(page, 0)
        page.fill("#box-count", "4")
        drag(page, on_screen(page, 40, 30, size), on_screen(page, 80, 70, size))
        expect(page.locator("#rows div")).to_have_count(4)
        page.mouse.move(*on_screen(page, 120, 50, size))
        page.mouse.wheel(0, -150)
        drag(page, start := on_screen(page, 120, 50, size), end := (start[0] - 200, start[1]), button="right")
        page.mouse.click(*end)
        expect(page.locator("#reading")).to_have_text(
            re.compile(r"Visible at (120\.[0-2]|119\.[89]), (50\.[0-2]|49\.[89])")
        )
        show(page, 5)
        expect(page.locator("#reading")).to_contain_text("Hidden")  # long before the end is reached
        page.click("#pause")
        expect(page.locator("#work")).to_contain_text("Stopped at")

        page.keyboard.press("Home")
        expect(page.locator("#stage")).to_have_attribute("data-frame", "0")
        page.keyboard.press("n")
        expect(page.locator("#stage")).to_have_attribute("data-frame", re.compile("^[123]$"))
        for key in ("ArrowUp", "c"):
            page.keyboard.press(key)
        expect(page.locator("#probe-picture")).to_be_visible()
        for key in ("Delete", " "):
            page.keyboard.press(key)
        expect(page.locator("#rows div")).to_have_count(4)
        expect(page.locator("#stage")).to_have_attribute("data-frame", re.compile(r"\d\d"))


def test_only_its_own_page_is_answered(tmp_path):
    (tmp_path / "secret.txt").write_text("secret")
    with viewer(encode(tmp_path / "clip.mp4", pan(2))) as address:
        url = urlsplit(address)

        def status(path, method="GET", **headers):
            connection = http.client.HTTPConnection(url.hostname, url.port)
            connection.request(method, path, '{"frame": 0, "places": [[1, 1]]}' if method == "POST" else None, headers)
            with closing(connection):
                return connection.getresponse().status

        assert url.hostname == "127.0.0.1" and status(url.path) == status(url.path + "api/do/add", "POST") == 200
        assert status("/") == status("/api/frame/0") == status(url.path[:-2] + "/api/frame/0") == 403
        assert status(url.path, Host=f"example.test:{url.port}") == 403
        assert status(url.path + "api/do/add", "POST", Origin="http://example.test") == 403
        for path in ("../server.py", "%2e%2e/server.py", "secret.txt", f"{tmp_path}/secret.txt"):
            assert status(url.path + path) == 404
        assert status(url.path + "api/do/close", "POST") == status(url.path + "api/frame/2") == 400
