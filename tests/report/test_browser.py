"""The pages in headless Chromium."""

import shutil
from contextlib import contextmanager
from io import BytesIO

import numpy as np
import pytest
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

import geosurf as gs

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--enable-unsafe-swiftshader",
]
SCRIPT = "</script><script>window.ran=1</script>"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("put chromium on PATH to test the reports in a browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def opened(browser, tmp_path):
    """Open a page. A console error, a request or a broken image fails the test."""

    @contextmanager
    def open_page(html):
        (file := tmp_path / "report.html").write_text(html, encoding="utf-8")
        page, trouble = browser.new_page(viewport={"width": 800, "height": 600}, offline=True), []
        page.set_default_timeout(180_000)
        page.on("console", lambda message: trouble.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on(
            "request", lambda sent: None if sent.url.startswith((file.as_uri(), "data:")) else trouble.append(sent.url)
        )
        page.goto(file.as_uri())
        yield page
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        page.close()
        assert not trouble

    return open_page


def cortex_pixels(page):
    """The 3-D view without its buttons and colour bar, as [rows, columns, 3] from 0 to 1."""
    return imread(BytesIO(page.locator("#cortex").screenshot()))[60:, :600, :3]


def is_drawn(pixels):
    return (pixels < 0.97).any(axis=2).mean() > 0.1


def red(pixels):
    return pixels[..., 0] - pixels[..., 2] > 0.2


def test_the_3d_view_has_the_lesion_on_the_left_and_names_it(opened, lesioned):
    with opened(gs.report.person_report(*lesioned).html) as page:
        left = red(cortex_pixels(page))
        rows, columns = np.nonzero(left)
        assert len(rows) > 2000
        box, middle = (
            page.locator("#cortex").bounding_box(),
            np.hypot(rows - rows.mean(), columns - columns.mean()).argmin(),
        )
        page.mouse.move(box["x"] + int(columns[middle]), box["y"] + 60 + int(rows[middle]), steps=2)
        name = page.locator(".hovertext").text_content()
        assert name.startswith("left")
        assert "temporal" in name

        page.get_by_text("Right", exact=True).click()
        page.wait_for_function("() => document.getElementById('cortex').layout.scene.camera.eye.x > 0")
        assert is_drawn(right := cortex_pixels(page))
        assert red(right).sum() < left.sum() / 10


def test_the_cohort_s_report_draws_and_prints(opened, study, fitted):
    report = gs.report.cohort_report(fitted.run, study.cohort, **fitted.analysis)
    assert not any(id in report.html for id in study.cohort.ids)
    with opened(report.html) as page:
        assert page.locator("body > :first-child").inner_text().startswith("Simulated data.")
        assert {"Calibration", "Comparison of spaces", "Clusters", "Trajectories", "Conversion"} < set(
            page.locator("h2").all_inner_texts()
        )
        assert page.locator("img").count() >= 10
        assert is_drawn(cortex_pixels(page))
        page.emulate_media(media="print")
        assert not page.locator("#cortex").is_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 800


def test_markup_in_ids_classes_and_columns_stays_text_in_a_notebook(opened, study):
    rows = study.cohort[:30]
    labels = np.where(rows.table.diagnosis == "CN", "CN", SCRIPT + "$\\x$")
    table = rows.table.assign(participant_id=SCRIPT + rows.table.participant_id, **{"=1+1<b>": labels})
    cohort = gs.Cohort(table, rows.read(), ["thickness"], rows.surface, id="participant_id")
    report = gs.report.person_report(gs.SurfaceClassifier().fit(cohort, "=1+1<b>"), cohort[0])
    with opened(report._repr_html_()) as page:
        frame = page.frames[1]
        assert frame.locator("h1").inner_text() == f"Report on {SCRIPT}sim-0001"
        assert frame.locator(".headline").inner_text().startswith("Predicted =1+1<b>: ")
        assert SCRIPT in frame.locator(".cbtitle").text_content()
        assert frame.evaluate("window.ran") is None
