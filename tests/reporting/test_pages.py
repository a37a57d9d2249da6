"""The summary of a report, and the pages of `themes` and `compare`, as the commands write them."""

import pandas as pd
import pytest
from tiny import reviews

MARKUP = "<img src=x.png onerror=console.error(1)>"
DESKTOP, PHONE = {"width": 1200, "height": 800}, {"width": 360, "height": 740}


@pytest.fixture
def source(cli, trained, model, tmp_path):
    """A model and its data, with markup in a name, a group and every text."""
    largest = max(model.config.live_concepts, key=model.config.concept_importances.__getitem__)
    cli("edit", trained, "--output", tmp_path / "model", "--rename", f"{largest}={MARKUP}")
    rows = pd.DataFrame(reviews(60, 2).select_columns(["text", "label"]))
    rows.assign(text=rows.text + " <b>zebra</b>", team=[MARKUP, "b"] * 30).to_csv(tmp_path / "data.csv")
    return tmp_path / "model", tmp_path / "data.csv"


@pytest.fixture
def visit(browser):
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: None if request.is_navigation_request() else problems.append(request.url))

    def open_page(path, viewport):
        page.set_viewport_size(viewport)
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        assert MARKUP in page.inner_text("main") and not page.locator("img").count()
        return page

    yield open_page
    page.close()
    assert not problems


def test_the_first_screen_of_a_report_has_the_answer(cli, source, visit, tmp_path):
    cli("report", *source, "--output", tmp_path / "page.html")
    visit(tmp_path / "page.html", PHONE)
    summary = visit(tmp_path / "page.html", DESKTOP).locator("#summary")
    box, text = summary.bounding_box(), summary.inner_text()
    assert box["y"] + box["height"] < DESKTOP["height"] and summary.locator(".driven").count() == 3
    commonest = pd.read_csv(source[1]).label.value_counts(normalize=True).max()
    assert f"commonest answer would reach {commonest:.0%}" in text and "No name has been checked" in text


@pytest.mark.parametrize("command", ["themes", "themes by team", "compare"])
def test_plots_have_bars_and_keep_text_as_text(cli, source, visit, tmp_path, command):
    pd.read_csv(source[1])[:20].to_csv(tmp_path / "after.csv")
    more = {"themes": [], "themes by team": ["--by", "team"], "compare": [tmp_path / "after.csv"]}[command]
    cli(command.split()[0], *source, *more, "--output", tmp_path / "page.html")
    for viewport in (DESKTOP, PHONE):
        bars = visit(tmp_path / "page.html", viewport).locator(".bar").all()
        assert len({round(bar.bounding_box()["width"]) for bar in bars}) > 2
