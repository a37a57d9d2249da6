"""The summary of a report, and the pages of `themes` and `compare`, as the commands write them."""

import pandas as pd
import pytest
from playwright.sync_api import expect
from tiny import CODEBOOK, make_trainer, reviews, varied

from concept_models import edit_concepts, workflows

MARKUP = "<img src=x.png onerror=console.error(1)>"
DESKTOP, PHONE = {"width": 1200, "height": 800}, {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def marked_up(encoder, tmp_path_factory):
    """A model whose three topics are the food, the room and the service, with markup in the last one's name."""
    trainer = make_trainer(
        encoder,
        tmp_path_factory.mktemp("model"),
        config={"num_concepts": None, "num_topics": 3},
        codebook=CODEBOOK,
        num_train_epochs=8,
        save_strategy="no",
    )
    trainer.train()
    edit_concepts(trainer.model, rename={"service": MARKUP}).save_pretrained(trainer.args.output_dir)
    return trainer.args.output_dir


@pytest.fixture
def source(marked_up, tmp_path):
    """That model and its data, with markup in a group and in every text."""
    rows = pd.DataFrame(reviews(60, 2).select_columns(["text", "label"]))
    rows = pd.concat([rows, pd.DataFrame({"text": ["loud room"] * 11 + ["rude service"], "label": "bad"})])
    rows.assign(text=rows.text + " <b>zebra</b>", team=[MARKUP, "b"] * 36).to_csv(tmp_path / "data.csv")
    return marked_up, tmp_path / "data.csv"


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


def test_a_summary_chip_a_topic_and_a_confusion_cell_lead_to_as_many_texts_as_they_count(cli, source, visit, tmp_path):
    cli("report", *source, "--output", tmp_path / "page.html")
    page = visit(tmp_path / "page.html", DESKTOP)

    def texts_behind(link):
        link.click()
        page.wait_for_function(
            "hash => location.hash === hash && document.activeElement.id === 'count'", arg=link.get_attribute("href")
        )
        return int(page.inner_text("#count").split()[0])

    topic = page.locator(".topic").first
    assert texts_behind(topic.locator("b a")) == int(topic.locator(".importance .quiet").inner_text()) < 72
    cell = page.locator("#confusion a").first
    assert texts_behind(cell) == int(cell.inner_text())
    chip = page.locator("#summary a.chip").first
    holding = texts_behind(chip)
    page.select_option("#concept", "")
    assert f"{holding / int(page.inner_text('#count').split()[0]):.0%}" == chip.locator("b").inner_text()


def test_the_themes_page_gives_each_group_its_own_quotes_and_marks_a_jump(cli, source, visit, tmp_path):
    days = {"2026-03-01": "tasty food", "2026-03-02": "tasty food", "2026-03-04": "loud room"}
    rows = [(f"{text}. @user{at}", day, "north") for day, text in days.items() for at in range(40)]
    rows += [(f"rude service. @user{at}", day, MARKUP) for day in days for at in range(40)]
    pd.DataFrame(rows, columns=["text", "day", "branch"]).to_csv(data := tmp_path / "days.csv", index=False)
    cli(
        "themes", source[0], data, "--by", "branch", "--by", "day", "--every", "day", "--output", tmp_path / "page.html"
    )
    visit(tmp_path / "page.html", PHONE)
    page = visit(tmp_path / "page.html", DESKTOP)
    assert "north 2026-03-04" in page.inner_text(".finding") and "rose from 0% to 100%" in page.inner_text(".finding")
    north, other = (page.locator(".group", has=page.locator("h3", has_text=name)) for name in ("north", "img"))
    assert north.locator(".jump").count() == 2 and not other.locator(".jump").count()
    assert "120 texts" in other.inner_text() and "100%, against 0% elsewhere" in other.inner_text()
    assert all("rude service" in quote for quote in other.locator("q").all_inner_texts()) and other.locator("q").count()
    places = [float(point.get_attribute("cx")) for point in north.locator("figure").first.locator("circle").all()]
    assert places[2] - places[1] == pytest.approx(2 * (places[1] - places[0]), abs=0.2)  # a day is missing


def test_many_groups_get_a_table_whose_names_stay_whole(cli, source, visit, tmp_path):
    rows = pd.read_csv(source[1]).assign(team=[f"Kundenbetreuung{at % 12}" for at in range(72)])
    rows.to_csv(data := tmp_path / "teams.csv", index=False)
    cli("themes", source[0], data, "--by", "team", "--output", tmp_path / "page.html")
    names = visit(tmp_path / "page.html", PHONE).locator("#table tbody th span")
    lines = """span => {
        const range = new Range();
        range.setStart(span.firstChild, 0), range.setEnd(span.firstChild, 16);
        return range.getClientRects().length;
    }"""
    assert [name.evaluate(lines) for name in names.all()] == [1] * 12


def test_the_changes_page_has_shares_and_texts_from_both_sides(cli, source, visit, tmp_path):
    calm, loud = ([f"{word} room, {word} room {at}" for at in range(40)] for word in ("calm", "loud"))
    pd.DataFrame({"text": calm + loud[:5] + loud, "week": [MARKUP] * 45 + ["later"] * 40}).to_csv(
        data := tmp_path / "a.csv"
    )
    cli(
        "compare",
        source[0],
        data,
        "--by",
        "week",
        "--before",
        MARKUP,
        "--after",
        "later",
        "--output",
        tmp_path / "page.html",
    )
    card = visit(tmp_path / "page.html", DESKTOP).locator(".label").first
    assert card.locator("h3").inner_text() == "bad: from 11.1% to 100.0% of texts"
    assert "More common: from 11.1% to 100.0% of texts" in card.inner_text() and "+88.9" in card.inner_text()
    assert all("loud room" in side for side in card.locator(".sides > div").all_inner_texts()[:2])


def test_a_report_of_topics_alone_leads_from_a_topic_to_its_texts(encoder, visit, tmp_path):
    texts = [f"{text} {MARKUP}" for text in varied(200, 0)["text"]]
    workflows.discover(texts, tmp_path, model=encoder, judge="none", num_topics=3, ignore="<.*>")
    visit(tmp_path / "report.html", PHONE)
    page = visit(tmp_path / "report.html", DESKTOP)
    topic = page.locator(".topic").first
    topic.locator("a").click()
    expect(page.locator("#count")).to_contain_text(f"{topic.locator('.importance .quiet').inner_text()} of 200 texts")
    assert topic.locator("a").inner_text() in page.inner_text(".prediction .chips")
    assert not page.locator("#effects, #quality, .verdict").count() and page.is_hidden("#predicted")
