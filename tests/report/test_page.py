import os
import shutil
from itertools import pairwise

import pytest
from evidence.bundles import COMMIT, LEDGER, demo
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser):
    """Opens a bundle's page. It must ask for nothing else, and break none of its own policy."""
    pages, requests, complaints = [], [], []

    def open_page(folder, **options):
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((folder / "report.html").as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert (len(requests), complaints) == (len(pages), [])


def test_the_first_screen_has_verdict_build_truth_and_gaps(opened, failing):
    outcome = opened(failing).locator(".outcome")
    assert outcome.locator("h1").inner_text() == "FAIL"
    for part in (COMMIT, "witness", "This run was partial", "invalid-accepted"):
        assert part in outcome.inner_text()
    box = outcome.bounding_box()
    assert box["y"] + box["height"] < 720


def test_a_finding_has_lanes_a_marked_step_and_what_to_do(opened, failing):
    finding = opened(failing).locator("#finding-1")
    lanes = ("caller", "fault", "provider")
    places = [finding.locator(f".step.{lane}").first.bounding_box() for lane in lanes]
    assert all(a["x"] + a["width"] < b["x"] for a, b in pairwise(places))
    assert "committed e_02" in finding.locator(".offending summary").inner_text()
    advice = finding.locator(".advice").inner_text()
    assert "committed twice" in advice
    assert "replay out/findings/1.json --target out/demo/chargeproof.toml" in advice


def test_the_books_are_drawn_to_scale(opened, tmp_path_factory):
    finding = opened(demo(tmp_path_factory, *LEDGER)).locator("#finding-1")
    step = finding.locator(".offending .step.books")
    assert " ".join(step.inner_text().split()).count("spent 0 held 0 available 20") == 1
    assert step.locator("rect.available").get_attribute("width") == "100.0%"


def test_the_keyboard_reaches_a_request_and_its_reply(opened, failing):
    page = opened(failing)
    messages = page.locator(".messages").first
    assert not messages.is_visible()
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.tagName") == "SUMMARY":
            break
    page.keyboard.press("Enter")
    assert messages.is_visible()
    assert all(part in messages.inner_text() for part in ("Idempotency-Key", "[secret]", "502"))


def test_the_matrix_marks_the_fault_and_leads_to_the_finding(opened, failing):
    page = opened(failing)
    columns = page.locator("section:not(#points) .fault-name").all_inner_texts()
    assert columns == ["no fault", "provider-reply-lost"]
    assert "effect (new)" in page.locator("#points").inner_text()
    assert page.locator(".hit").count() == 1
    page.locator("[data-rule=double-effect] td:last-child a").click()
    assert page.url.endswith("#finding-1")
    assert "201 ×" in page.locator(".coverage").inner_text()


def test_a_phone_needs_no_sideways_scrolling(opened, marked_up):
    page = opened(marked_up, viewport={"width": 320, "height": 640})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_dark_mode_is_dark_except_on_paper(opened, passing):
    page = opened(passing, color_scheme="dark")
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(14, 18, 24)"
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"
    assert page.pdf().startswith(b"%PDF")


def test_a_targets_markup_is_shown_and_not_obeyed(opened, marked_up):
    page = opened(marked_up)
    assert (page.locator("script, img").count(), page.locator("h1").count()) == (0, 1)
    page.locator(".log summary").click()
    assert page.locator(".log pre").inner_text().startswith(r"\x1b[2J\x00\u202e</pre></title>")
