"""The summary of a report, and the pages of `themes` and `compare`, as the commands write them."""

import re

import pandas as pd
import pytest
from browsing import visible
from made_up_topics import TOPICS, made_up_model, texts_about
from playwright.sync_api import expect
from tiny import CODEBOOK, make_trainer, reviews, varied

from concept_models import edit_concepts, workflows
from concept_models.reporting.changes import print_changes
from concept_models.reporting.themes import print_themes

MARKUP = "<img src=x.png onerror=console.error(1)>"
DESKTOP, PHONE = {"width": 1200, "height": 800}, {"width": 360, "height": 740}
USUAL = dict.fromkeys(TOPICS[:-1], 25)  # so that the last topic is the rarest, even where it stands out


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


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page(viewport=PHONE)
    yield page
    page.close()


@pytest.fixture
def ask(encoder, tokenizer, tab, tmp_path, monkeypatch, capsys):
    """Opens the page of a command on a phone, for a made-up model. Returns it, and what a terminal shows.

    `groups` has the texts by their team, or by their team and day.
    """

    def open_page(command, groups, is_regression=False, **options):
        model = made_up_model(encoder, monkeypatch, is_regression)
        monkeypatch.setattr("concept_models.workflows.counting.load_for_prediction", lambda name: (model, tokenizer))
        columns = {key: {"team": key} if isinstance(key, str) else {"team": key[0], "day": key[1]} for key in groups}
        rows = pd.DataFrame([{"text": text, **columns[key]} for key, texts in groups.items() for text in texts])
        path = tmp_path / "page.html"
        result = getattr(workflows, command)("made-up", rows, output=path, overwrite=True, cache=False, **options)
        capsys.readouterr()
        (print_themes if command == "themes" else print_changes)(result)
        tab.goto(path.as_uri())
        assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"] and not seen(tab, "img")
        return tab, capsys.readouterr().out

    return open_page


@pytest.fixture
def compared(ask):
    def open_page(united, delta, **options):
        return ask("compare", {"United": united, "Delta": delta}, by="team", before="United", after="Delta", **options)

    return open_page


def seen(page, selector, expression=r"node.innerText.replace(/\s+/g, ' ').trim()"):
    """As `visible`, but by default with the text on one line."""
    return visible(page, selector, expression)


def open_all(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")


def days(team, *counts, total=70):
    """From the first of March on."""
    return {(team, f"2026-03-{day:02}"): texts_about(total, f"{team}{day}", **own) for day, own in enumerate(counts, 1)}


def points(page, selector):
    return [float(re.search(r"[+-][\d.]+", text.replace("−", "-"))[0]) for text in seen(page, selector)]


def test_the_first_screen_of_a_report_has_the_answer(cli, source, visit, tmp_path):
    cli("report", *source, "--output", tmp_path / "page.html")
    visit(tmp_path / "page.html", PHONE)
    summary = visit(tmp_path / "page.html", DESKTOP).locator("#summary")
    box, text = summary.bounding_box(), summary.inner_text()
    assert box["y"] + box["height"] < DESKTOP["height"] and summary.locator(".driven").count() == 3
    commonest = pd.read_csv(source[1]).label.value_counts(normalize=True).max()
    assert f"commonest answer would reach {commonest:.0%}" in text and "No name has been checked" in text


@pytest.mark.parametrize("command", ["themes", "compare"])
def test_plots_have_bars_and_keep_text_as_text(cli, source, visit, tmp_path, command):
    pd.read_csv(source[1])[:20].to_csv(tmp_path / "after.csv")
    more = [tmp_path / "after.csv"] if command == "compare" else ["--by", "team"]
    cli(command, *source, *more, "--output", tmp_path / "page.html")
    for viewport in (DESKTOP, PHONE):
        page = visit(tmp_path / "page.html", viewport)
        assert len(set(seen(page, ".bar", "Math.round(node.getBoundingClientRect().width)"))) > 2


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


@pytest.mark.parametrize(("risen", "verdict"), [(19, "clear"), (15, "likely"), (9, "could be chance")])
def test_every_page_and_the_terminal_give_a_jump_the_same_verdict(ask, risen, verdict):
    groups = days("Southwest", {"cancellations": 2}, total=66)
    groups["Southwest", "2026-03-02"] = texts_about(70, "b", cancellations=risen)
    groups |= days("United", *[{}] * 13, total=3)  # further pairs of days, which must have no say
    before, after, alone = "3.0% (2 of 66)", f"{risen / 70:.0%} ({risen} of 70)", {"where": "team=Southwest"}
    is_found = verdict != "could be chance"
    for question in ({"by": ["team", "day"]}, {"by": "day", **alone}):
        page, printed = ask("themes", groups, every="day", **question)
        assert seen(page, ".finding .clarity") == [verdict] * is_found
        assert (f"cancellations rose from {before} to {after}" in seen(page, "#jumps")[0]) == is_found
        assert (f"{verdict}: up from {before}" in printed) == is_found
    page, printed = ask("compare", groups, by="day", before="2026-03-01", after="2026-03-02", **alone)
    assert seen(page, "#topics .moved")[0] == f"{before} in 2026-03-01, {after} in 2026-03-02 {verdict}"
    assert re.search(rf"whatever is said.*70 texts.*\({risen}\) +cancellations +{verdict}", printed, re.DOTALL)
    two_groups = {day: groups["Southwest", f"2026-03-0{at}"] for at, day in enumerate(["Sunday", "Monday"], 1)}
    page, _ = ask("themes", two_groups, by="team")
    assert seen(page, ".remark") == [f"{after.split()[0]} here, against {before} elsewhere {verdict}"] * is_found


def test_small_groups_are_said_to_be_so(ask, compared):
    groups = days("a", {}, {"bags": 3}, total=3)
    for command in (lambda: ask("themes", groups, by="day", every="day"), lambda: compared(*groups.values())):
        page, printed = command()
        assert "3 and 3 texts, no difference can be clear" in seen(page, "header")[0] and "too small" in printed
    page, _ = compared(texts_about(70, "a"), texts_about(70, "b", bags=3))
    assert "too small" in seen(page, "header")[0] and "from none to about" in seen(page, "header")[0]
    page, printed = compared(texts_about(300, "a"), texts_about(300, "b", bags=3))
    assert "too small" not in seen(page, "header")[0] + printed


def test_two_texts_against_none_are_not_drawn_as_clear(compared):
    page, _ = compared(texts_about(300, "a"), texts_about(10, "b", bags=2))
    assert not seen(page, ".plot:is(.cm-for, .cm-against)", "1") and set(seen(page, ".clarity")) == {"could be chance"}
    assert "0% (0 of 300) in United, 20% (2 of 10) in Delta" in seen(page, ".label .cause")[0]


def test_the_rows_shown_account_for_most_of_a_difference_and_the_rest_are_smaller_and_can_be_opened(compared):
    before, after = dict.fromkeys(TOPICS[:13], 10), dict(zip(TOPICS, [18] * 3 + [17] * 4 + [16] * 6, strict=False))
    page, printed = compared(texts_about(300, "a", **before), texts_about(300, "b", **after))
    rows = ".label:first-child .figure"
    shown = points(page, rows)
    page.click(".label .more > summary")
    every = points(page, rows)
    assert sum(every) == pytest.approx(88 / 3, abs=0.3) and len(shown) < len(every) == 13
    assert sum(shown) >= 0.75 * sum(every) and min(shown) >= max(every[len(shown) :])
    assert f" {13 - len(shown)} more" in printed


def test_a_small_clear_row_is_shown_with_all_the_larger_ones(compared):
    before, after = (dict(zip(TOPICS, counts, strict=False)) for counts in ([40] * 7, [60] * 6 + [41]))
    page, _ = compared(texts_about(500, "a", **before), texts_about(500, "b", **after, cancellations=16))
    assert points(page, "#topics .figure") == [4.0] * 6 + [3.2] and seen(page, "#topics .clarity")[-1] == "clear"


def test_the_rarest_topic_has_its_quote_and_column_and_the_smallest_group_its_card_if_they_stand_out(ask):
    groups = {f"Kundenbetreuung{at}": texts_about(31, at, **USUAL) for at in range(11)}
    page, _ = ask("themes", groups | {MARKUP: texts_about(30, "small", **USUAL, cancellations=9)}, by="team")
    assert MARKUP in seen(page, ".group h3")[-1] and len(seen(page, ".group")) == 9
    assert "30% here, against 0% (0 of 341) elsewhere clear" in seen(page, ".line")[-1]
    assert seen(page, "q mark")[-1].startswith("cancellations") and "@small" in seen(page, "q")[-1]
    assert seen(page, "thead th")[-1] == "cancellations" and seen(page, "td.marked") == ["30% (9)"]
    open_all(page)
    assert set(seen(page, "thead th")) == {"", *TOPICS} and len(seen(page, ".line")) == 12 * 15 + 1
    lines_of_name = """{
        const range = new Range();
        range.setStart(node.firstChild, 0), range.setEnd(node.firstChild, 16);
        return range.getClientRects().length;
    }"""
    assert set(seen(page, "tbody tr:not(:first-child) th span", lines_of_name)) == {1}


def test_every_jump_is_listed_and_has_its_line(ask):
    risen = dict.fromkeys(TOPICS[2:], 20)
    steady = {"delays": 30, "staff": 30}
    groups = days("north", steady, steady | risen, {}, steady, total=30) | days("south", {"delays": 9}, {"delays": 9})
    del groups["north", "2026-03-03"]
    page, _ = ask("themes", groups, by=["team", "day"], every="day")
    north = ".group:last-child"
    assert len(seen(page, ".finding")) == len(seen(page, f"{north} .jump", "1")) == 2 * len(risen)
    assert set(seen(page, f"{north} figcaption")) == set(TOPICS) and not seen(page, ".group:first-child .jump", "1")
    assert seen(page, ".finding p > b:first-child") == [mark.split()[0] for mark in seen(page, ".finding mark")]
    assert all("@south" in quote for quote in seen(page, ".group:first-child q")) and seen(page, ".group:first-child q")
    places = seen(page, f"{north} figure:first-child circle", "node.cx.baseVal.value")
    assert places[2] - places[1] == pytest.approx(2 * (places[1] - places[0]), abs=0.2)  # a day is missing


@pytest.mark.parametrize("way", ["touch", "keyboard", "print"])
def test_a_days_value_needs_no_mouse(ask, browser, way):
    if way != "keyboard" and browser.browser_type.name != "chromium":
        pytest.skip("Only Chromium can be made to feign a touch screen or a printer.")
    groups = days("a", {"bags": 7}, {"bags": 13}, total=20) | days("b", {}, {}, total=10)
    address = ask("themes", groups, by=["team", "day"], every="day")[0].url
    with browser.new_page(**({"has_touch": True} if way == "touch" else {})) as page:
        page.goto(address)
        opener = page.get_by_text("The figures for each day").first
        assert "65% (13)" not in seen(page, "td")
        if way == "touch":
            opener.tap(timeout=5000)
        elif way == "keyboard":
            opener.press("Enter", timeout=5000)
        else:
            page.emulate_media(media="print")
        assert seen(page, ".group td")[:2] == ["35% (7)", "65% (13)"]
        assert "2026-03-02 20 texts" in seen(page, ".group th")


def test_a_day_with_two_texts_sets_no_scale(ask):
    groups = days("a", {}, {"bags": 2}, {"bags": 4}, total=16) | days("a", {"bags": 2}, total=2)
    page, _ = ask("themes", groups, by="day", every="day")
    two_texts, half, highest = seen(page, "td", "Number(getComputedStyle(node).getPropertyValue('--shade'))")
    assert two_texts < half < highest == 0.6 and seen(page, "td")[0] == "100% (2)"
    assert seen(page, ".over-time text", "node.textContent") == ["25%", "0", "2026-03-02", "2026-03-03"]


def test_a_share_above_zero_has_a_text_and_no_text_is_quoted_twice(compared):
    twice, shared = "bags lost | bags torn", "food was cold"
    page, _ = compared([twice, shared, "delays and seats", "fine"], [shared, "seats hard", "nice"])
    open_all(page)
    sides = """[...node.querySelectorAll('.sides > div')]
        .map(side => [...side.querySelectorAll('li, p')].map(each => each.innerText))"""
    quoted = dict(zip(seen(page, "#topics .line > span > b"), seen(page, "#topics .cause", sides), strict=True))
    assert quoted["seats"] == [["delays and seats"], ["seats hard"]]  # it leads in no clause of the first side
    assert quoted["bags"] == [[twice], ["No such text."]]
    assert quoted["food"] == [[shared], ["The same text as on the other side."]]


@pytest.mark.parametrize("is_regression", [False, True])
def test_two_groups_that_are_no_times_go_by_their_names(compared, is_regression):
    united, delta = texts_about(45, "a", bags=5), texts_about(40, "b", bags=40)
    page, printed = compared(united, delta, is_regression=is_regression)
    open_all(page)
    assert not re.search(r"later|before|after|earlier|\brose\b", seen(page, "body")[0] + printed)
    figures = "11% (5 of 45) in United, 100% (40 of 40) in Delta clear"
    heading = "stars: 0.3889 in United, -0.5 in Delta" if is_regression else f"bad: {figures}"
    assert seen(page, ".label h3")[0] == heading
    assert seen(page, ".label .line")[0] == f"bags {'−0.89' if is_regression else '+88.9 points'} {figures}"


def test_two_files_of_one_name_are_told_apart(trained, tmp_path):
    for folder in ("united", "delta"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.csv").write_text("text\nloud room\ncalm room\n")
    names = workflows.compare(trained, tmp_path / "united" / "a.csv", tmp_path / "delta" / "a.csv")["names"]
    assert "united" in names["before"] and "delta" in names["after"]


def test_an_entity_is_shown_as_its_character_and_never_becomes_markup(ask, compared):
    text = "B&amp;B &lt;img src=x&gt; | bags &amp; coats | &amp;lt;"
    for command in (lambda: ask("themes", {"a": [text]}), lambda: compared(["fine", "good"], [text, "nice"])):
        page, printed = command()
        assert seen(page, "q, li")[0] == "B&B <img src=x> | bags & coats | &lt;"
        assert seen(page, "mark")[0] == "bags & coats" and "bags & coats" in printed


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
