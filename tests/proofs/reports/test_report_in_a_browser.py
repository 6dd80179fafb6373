import json
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from support import ROOT, cli

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
NAME = "<img src=x onerror=alert(1)>"

pytestmark = pytest.mark.skipif(
    not (CHROMIUM or os.environ.get("LEASEPROOF_SKIP_NOTHING")), reason="Chromium is not on PATH"
)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    profile = f'\n[profiles.{json.dumps(NAME)}.heartbeat]\nmargin = "2s"\n'
    (folder / "t.toml").write_text((ROOT / "examples/safe.toml").read_text() + profile)
    assert cli("report", folder / "t.toml", "-o", folder / "t.html")[0] == 1
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND"
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[offline])
        opened = browser.new_page()
        requests, errors = [], []
        opened.on("request", lambda request: requests.append(request.url))
        opened.on("console", lambda message: errors.append(message.text))
        opened.goto((folder / "t.html").as_uri())
        assert (len(requests), errors) == (1, [])
        yield opened
        browser.close()


def boxes(page, selector):
    return [each.bounding_box() for each in page.locator(selector).all()]


def test_it_has_every_part_and_names_stay_text(page):
    assert NAME in page.locator("h2").first.inner_text()
    counts = [page.locator(x).count() for x in ("img", ".theorem", ".lanes", ".region", ".states")]
    assert counts == [0, 12, 2, 3, 5]
    assert page.get_by_text("It leaves out:").count() == 3


def test_the_shading_is_where_both_work(page):
    [shade], bars = (
        boxes(page, ".lanes >> nth=0 >> .broken"),
        boxes(page, ".lanes >> nth=0 >> .work"),
    )
    assert len(bars) == 2
    assert abs(shade["x"] - max(bar["x"] for bar in bars)) < 2
    assert abs(shade["x"] + shade["width"] - min(bar["x"] + bar["width"] for bar in bars)) < 2


@pytest.mark.parametrize(("plot", "colour"), [(0, "overlap"), (1, "safe")])
def test_the_files_point_is_in_the_right_region(page, plot, colour):
    [you] = boxes(page, f".region >> nth={plot} >> .you")
    x, y = you["x"] + you["width"] / 2, you["y"] + you["height"] / 2
    assert any(
        0 <= x - box["x"] <= box["width"] and 0 <= y - box["y"] <= box["height"]
        for box in boxes(page, f".region >> nth={plot} >> rect.{colour}")
    )


def test_light_dark_print_and_a_phone(page):
    def background(**media):
        page.emulate_media(**media)
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background(media="screen", color_scheme="light")
    assert background(color_scheme="dark") != light
    assert background(media="print") == light
    assert page.pdf().startswith(b"%PDF")
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
