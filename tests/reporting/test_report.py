"""The report, as a headless browser shows it."""

import csv
import math
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pytest
import torch
from browsing import address, downloaded, enter, go_back, of_each, on_screen, press, resize, shown, visible
from made_up_reports import CONCEPTS, MULTI, REGRESSION, SINGLE, concept, make_report
from tiny import CODEBOOK, reviews

from concept_models import workflows
from concept_models.data.codebook import Example, read_examples
from concept_models.errors import InputError
from concept_models.metrics.basis import Basis
from concept_models.metrics.evaluation import Survey, survey
from concept_models.reporting import report as report_module
from concept_models.reporting.codebook import UnsureClause, find_unsure_clauses
from concept_models.reporting.report import TopicSummary, write_report
from concept_models.reporting.summary import build_report, report_without_data
from concept_models.workflows.loading import load_trained

MARKUP = "</script><!--<script>console.error(1)</script><img src=x.png>\"'&amp;{{ 7*7 }}"
DESKTOP, PHONE = {"width": 1366, "height": 650}, {"width": 390, "height": 664}
NARROW_PHONE = {"width": 360, "height": 740}
SAVED = Path(__file__).parents[1] / "formats"
KINDS = {
    "sides": "model-5",
    "regression": "model-5",
    "multi-label": "model-5",
    "no sides": "model-4-subjects",
    "discovered": "model-4-topics",
    "slots": "model-3-paper",
}
REVIEWS = [
    ("lovely pasta at the Café", "good"),
    ("we waited, but lovely", "good"),
    ("lovely pasta, but we waited an hour", "bad"),
]


@cache
def surveyed(kind):
    """A saved tiny model of that kind, what it finds in some reviews, and their labels."""
    model, tokenizer = load_trained(str(SAVED / KINDS[kind]))
    rows, config = reviews(20, 3), model.config
    labels = [row % 3 for row in range(20)] if kind == "no sides" else list(map(config.label2id.get, rows["label"]))
    if kind == "regression":  # the score for "good" stands in for the stars
        good = model.classifier.state_dict()
        model.classifier = torch.nn.Linear(config.num_concepts, 1)
        model.classifier.load_state_dict({name: part[1:2] for name, part in good.items()})
        config.id2label, config.problem_type, labels = {0: "stars"}, REGRESSION, list(rows["stars"])
    if kind == "multi-label":
        config.problem_type, labels = MULTI, np.eye(3)[labels].tolist()
    found = survey(model, tokenizer, list(rows["text"]), None)
    found = replace(found, basis=Basis(np.arange(8, 20), True))  # as if it were trained on the first eight
    return model, found, labels if config.has_labels else None


def real_report(kind):
    return build_report(*surveyed(kind), {}, "Reviews")


@pytest.fixture(scope="module")
def tab(browser):
    """One tab for all tests, since starting one takes longer than a test, with all it logs and requests."""
    page, problems = browser.new_page(viewport=PHONE), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("request", lambda request: None if request.is_navigation_request() else problems.append(request.url))
    return page, problems


@pytest.fixture
def show(tab, tmp_path):
    """Opens a report, and fails the test on any console message or request."""
    page, problems = tab
    problems.clear()

    def open_report(report, fragment="", viewport=PHONE):
        write_report(report, tmp_path / "report.html")
        resize(page, viewport or page.viewport_size)
        page.goto((tmp_path / "report.html").as_uri() + fragment)
        return page

    yield open_report
    assert problems == []


def marks(page):
    return of_each(page, "#list mark", "[node.textContent, node.dataset.tag]")


def follow_figures(page):
    """For one link of each kind: its address, the number that it shows, the list's, and each text's marked concepts."""
    return page.evaluate(
        """() => {
            const links = [...document.querySelectorAll("main a[href*='=']")];
            const kindOf = link => link.parentElement.tagName + link.className + link.hash.replace(/\\d/g, "");
            return [...new Map(links.map(link => [kindOf(link), link])).values()].map(link => {
                const beside = link.closest(".topic, li")?.querySelector(".count, li > .quiet");
                const figure = link.querySelector(".count") ?? beside ?? link;
                link.click();
                const marked = [...document.querySelectorAll(".prediction")].map(
                    card => [...card.querySelectorAll("mark")].map(mark => Number(mark.dataset.tag.split("#")[1])));
                const listed = parseInt(document.getElementById("count").textContent) || 0;
                return [link.hash.slice(1), Number(figure.textContent.match(/\\d+/)), listed, marked];
            });
        }"""
    )


@pytest.mark.parametrize("kind", KINDS)
def test_the_answer_comes_first_and_every_figure_leads_to_its_texts(show, kind):
    report, config = real_report(kind), surveyed(kind)[0].config
    page = show(report, viewport=None)
    for viewport in sorted([PHONE, DESKTOP], key=lambda size: size != page.viewport_size):  # resizing is slow
        resize(page, viewport)
        heading, answer, *other = on_screen(page, "#summary h2, .answer, .other")
        assert heading.startswith("How good")
        assert ("of 20" if kind == "discovered" else "12 held-out texts") in answer
        assert ["fits none of the topics" in each for each in other] == [True] * (kind != "slots")
        if kind == "discovered":
            assert on_screen(page, ".topic")
        else:
            assert len(on_screen(page, ".driven .chips > :first-child")) == len(report.outcomes) > 0

    figures = follow_figures(page)
    assert len(figures) >= 2
    for link, counted, listed, tags in figures:
        assert counted == listed > 0, link
        if chosen := dict(parse_qsl(link)).get("concept"):
            concepts = config.live_topics[int(chosen[1:])] if chosen[0] == "t" else [int(chosen)]
            assert all(marked and set(marked) <= set(concepts) for marked in tags), link
    assert any("truth=" in link for link, *_ in figures) == (kind in ("sides", "no sides", "slots"))


def test_a_text_marks_a_word_of_its_concept_however_faint_and_an_example_holds_its_concept():
    model, found, _ = surveyed("sides")
    reading, thresholds = found.readings[0], model.config.concept_thresholds
    attention = np.zeros_like(reading.attention)
    attention[0, 0], attention[1, 1], attention[2, 2] = 1, 0.001, 0.001
    activations = np.zeros_like(reading.activations)
    activations[:3] = 1, thresholds[1], thresholds[2] / 2
    reading = replace(reading, attention=attention, activations=activations)
    report = build_report(model, Survey(reading.logits[None], activations[None], {0: reading}), None, {}, "")
    assert {each["id"]: len(each["spans"]) for each in report.predictions[0][0]["concepts"]} == {0: 1, 1: 1, 2: 0}
    assert [len(each.exemplars) for each in report.concepts[:3]] == [1, 1, 0]


def test_the_codebook_has_the_definitions_and_says_whether_a_judge_agrees(show, monkeypatch):
    model = surveyed("sides")[0]
    assert "No judge has audited" in report_without_data(model, {}, "Reviews").agreement
    monkeypatch.setattr(model.config, "concept_name_scores", [0.75, 0.75] + [None] * (model.config.num_concepts - 2))
    monkeypatch.setitem(model.config.summary, "settings", {"agreement_with_judge": 0.8, "audited_clauses": 300})
    page = show(report_without_data(model, {}, "Reviews"))
    assert set(shown(page, ".definition")) > {each["definition"] for each in CODEBOOK}
    assert sorted(shown(page, ".score")) == ["Agreement with a reader: 0.75", "Not scored", "Not scored"]
    assert "80% of 300 clauses" in visible(page, "#codebook")[0] and not shown(page, ".count, .clause")


def test_the_least_sure_clause_is_one_whose_words_are_split_and_not_a_list():
    model, found, _ = surveyed("sides")

    def spread(reading, *shares):
        """Over the first two words, each with its shares of the food and of the service."""
        attention = np.zeros_like(reading.attention)
        attention[:2, [0, 2]] = shares
        return replace(reading, attention=attention)

    listing, split = spread(found.sample[0], (1, 0), (0, 0.9)), spread(found.sample[1], (0.6, 0.4), (0.6, 0.4))
    unsure = find_unsure_clauses(model.config, {0: listing, 1: split})
    first, second = (text.split(",")[0] for text in reviews(2, 3)["text"])
    assert unsure == {0: [UnsureClause(second, pytest.approx(0.6), "service"), UnsureClause(first, 1, "service")]}


def test_moved_clauses_outlive_back_and_a_reload_and_are_read_back_exactly(show, downloads, encoder, tmp_path):
    texts = [
        "=tasty food",
        "+rude service",
        "-loud room",
        "@calm room",
        "'=dark room",
        'the "food", was\r\nstale',
        MARKUP,
    ]
    names = ["food", "food, room", "room", "=service; staff", "other"]
    topics = [TopicSummary(at, name, 0.5, [at], is_other=at == 4) for at, name in enumerate(names)]
    topics[0] = replace(topics[0], unsure=[UnsureClause(text, 0.5) for text in [*texts, "left alone"]])
    page = show(make_report([], topics=topics, concepts=[]), "#codebook")
    assert shown(page, "#count") == ["No predictions match."]
    press(page, "a[href='#topics']")
    press(page, "#unsure-0 summary")
    page.evaluate("new Promise(done => setTimeout(done))")  # a fold says only then that it has opened
    for at in range(len(texts)):
        enter(page, f"[data-clause='{at}'] select", str(at % 5))
    go_back(page)
    page.reload()
    assert shown(page, "#sorted") == ["7 clauses sorted."] and not shown(page, "img")

    press(page, "#download")
    (file := tmp_path / "corrections.csv").write_bytes(downloaded(page, downloads))
    with file.open(encoding="utf-8-sig", newline="") as lines:
        assert not any(cell[0] in "=+-@" for row in csv.reader(lines) for cell in row)
    moved = [Example(text, names[at % 5]) for at, text in enumerate(texts)]
    data = reviews(16).select_columns(["text", "label"])
    workflows.train(data, tmp_path / "new", model=encoder, examples=file, judge=None, max_steps=1)
    assert read_examples(tmp_path / "new" / "readings.csv") == moved
    (tmp_path / "new" / "readings.csv").unlink()
    workflows.edit(tmp_path / "new", tmp_path / "mended", examples=file, data=data, judge=None)
    assert read_examples(tmp_path / "mended" / "readings.csv") == moved


def test_navigation_keeps_the_filters_and_back_returns_to_each_place(show):
    page = show(make_report(REVIEWS * 4, confusion=[[4, 0], [4, 4]]), "#predictions")
    enter(page, "#truth", "1")
    at_the_list = page.evaluate("scrollY")
    press(page, "nav a[href^='#quality']")
    assert address(page) == {"quality": "", "truth": "1"} and on_screen(page, "#quality h2")
    left_at = page.evaluate("scrollBy(0, 70), scrollY")
    press(page, "#confusion a")
    assert address(page) == {"truth": "0", "predicted": "0"} and on_screen(page, "#count")[0].startswith("4 of 12")
    for place, listed in [(left_at, "8"), (at_the_list, "8"), (at_the_list, "12")]:
        go_back(page)
        assert (page.evaluate("scrollY"), shown(page, "#count")[0].split()[0]) == (place, listed)
    page.evaluate("document.getElementById('effects').scrollIntoView()")
    page.wait_for_url("**#effects")
    assert shown(page, "nav [aria-current=true]") == ["Effects"]


def test_a_shared_link_opens_its_section_filters_and_folds_and_the_rest_can_be_opened(show):
    labels = [f"label {number}" for number in range(8)]
    concepts = [concept(54, "routes and flight details, and more besides: negative", 1.0, [1.0] * 8, ["pasta"])]
    outcomes = [{"name": name, "share": at / 8, "drivers": [[54, 1.0]]} for at, name in enumerate(labels)]
    report = make_report(REVIEWS, SINGLE, labels, concepts, outcomes=outcomes)
    page = show(report, "#effects&concept=54&open=all-drivers&truth=none&page=9")
    assert on_screen(page, "#effects h2") and shown(page, "#count")[0].startswith("2 of 3")
    assert shown(page, "#concept :checked")[0].startswith("#54 ") and concepts[0].name in visible(page, "#stated")[0]
    assert shown(page, "#all-drivers[open] b bdi") == labels[:2]


def test_search_finds_whole_words_and_quoted_phrases(show):
    texts = ["nice service", "no ice, on hold", "hold on", "服务很慢", "Café &amp; iced tea"]
    page = show(make_report([(text, None) for text in texts], entities={"&amp;": "&"}))
    for query, found in {
        "ice": ["ice"],
        "ice*": ["ice", "iced"],
        '"ON  hold"': ["on hold"],
        "on hold": ["on", "hold", "hold", "on"],
        "很慢": ["很慢"],
        "“cafe & iced”": ["Café & iced"],
        "amp": [],
    }.items():
        enter(page, "#search", query)
        assert shown(page, ".found") == found and bool(found) == bool(shown(page, ".prediction")), query


def test_concepts_metrics_and_confusion(show):
    metrics = {"accuracy": 2 / 3, "pearson": math.nan, "own_measure": 1.5}
    page = show(make_report(REVIEWS, metrics=metrics, confusion=[[1, 0], [2, 3]]))
    assert shown(page, ".concept h3") == ["long wait #7", "tasty food #0"]
    assert shown(page, ".concept .cm-for .chip") == ["bad", "good"]
    assert shown(page, ".exemplars mark") == ["waited", "lovely"]
    assert shown(page, "#chart td") == ["+1.50", "−1.50", "−1.00", "+1.00"]
    assert shown(page, ".metrics .value") == ["66.7%", "n/a", "1.5"]
    assert shown(page, "#confusion td") == ["1", "·", "2", "3"]
    assert shown(page, "#mix-ups li") == ["good taken for bad 2 times"]
    assert shown(page, "#sample") == []


def test_search_and_filters_combine(show):
    page = show(make_report(REVIEWS))
    first, second, third = (text for text, _ in REVIEWS)
    enter(page, "#search", "cafe LOVELY")
    assert shown(page, ".cm-text") == [first]
    assert shown(page, ".found") == ["lovely", "Café"] and marks(page) == [["lovely pasta", "▲#0"]]
    enter(page, "#search", ".*")
    assert shown(page, "#count") == ["No predictions match."]
    press(page, ".concept a[href='#concept=7']")  # clears the search
    assert of_each(page, "#search", "node.value") == [""]
    assert shown(page, ".cm-text") == [third, second]
    enter(page, "#concept", "0")
    enter(page, "#truth", "1")
    assert shown(page, ".cm-text") == [first, second]
    press(page, "#mistakes")
    assert shown(page, ".cm-text") == [second]
    enter(page, "#predicted", "1")
    assert shown(page, ".cm-text") == []


def test_pages(show):
    page = show(make_report([(f"text {number}", None) for number in range(22)]))
    press(page, "#next")
    assert page.evaluate("document.activeElement.textContent") in on_screen(page, "#count")
    press(page, "#next")
    assert shown(page, ".cm-text") == ["text 20", "text 21"]
    assert shown(page, "#next:disabled") and not visible(page, "#mistakes")
    enter(page, "#search", "3")
    assert shown(page, ".cm-text") == ["text 3"]


def test_the_address_keeps_the_filters_and_they_can_be_cleared(show):
    page = show(make_report(REVIEWS))
    page.evaluate("document.getElementById('search').focus()")
    page.keyboard.type("we\n")
    enter(page, "#truth", "1")
    page.reload()
    assert shown(page, ".cm-text") == ["we waited, but lovely"] and address(page)["search"] == "we"
    press(page, "#clear")
    assert len(shown(page, ".prediction")) == 3 and not visible(page, "#clear")
    for expected in (1, 2, 3):  # a whole search is one step
        go_back(page)
        assert len(shown(page, ".prediction")) == expected


def test_a_mistake_shows_why_the_true_label_lost(show):
    page = show(make_report(REVIEWS, biases=[-0.25, -0.25]))
    assert len(shown(page, ".accounts")) == 1
    assert shown(page, ".accounts button")[1] == "Why not good"
    press(page, ".accounts button", 1)
    assert shown(page, ".prediction:has(.wrong) .cm-amount") == ["−2.40", "+1.60", "−0.80"]
    assert "good against bad" in shown(page, ".prediction:has(.wrong) .cm-total")[0]


def test_there_is_no_row_of_nothing(show):
    concepts = [CONCEPTS[0], concept(2, "trace", 0.1, [-1e-3, 1e-3], ["faint"])]
    page = show(make_report([("lovely faint", None)], concepts=concepts))
    assert shown(page, ".cm-amount") == ["−0.25", "+0.80", "+0.55"] and shown(page, "#chart td") == ["−1.00", "+1.00"]
    enter(page, "#concept", "2")
    assert shown(page, ".cm-amount")[2] == "+0.0008"


def test_print_is_dark_on_white_and_has_the_filter_and_the_summarys_concepts(show, browser):
    if browser.browser_type.name == "firefox":
        pytest.skip("Firefox cannot be told to show a page as in print.")
    concepts = [concept(id_, f"c{id_}", 1 / (id_ + 1), [1.0, -1.0], [f"w{id_}"]) for id_ in range(20)]
    outcomes = [{"name": "bad", "share": 1.0, "drivers": [[19, 0.5]]}]
    page = show(make_report([("w19", "bad")] * 12, concepts=concepts, outcomes=outcomes, quality="Good."))
    enter(page, "#truth", "0")
    page.emulate_media(media="print", color_scheme="dark")
    try:
        assert "c19 #19" in visible(page, ".concept h3")
        assert visible(page, "#stated") == ["Filtered by true label: bad."]
        assert visible(page, "#count") == ["12 of 12 predictions. Shown here: 1 to 10."]
        style = "(({ color, backgroundColor }) => [color, backgroundColor])(getComputedStyle(document.body))"
        assert page.evaluate(style) == ["rgb(26, 33, 48)", "rgb(255, 255, 255)"]
    finally:
        page.emulate_media(media="screen", color_scheme="light")


def test_words_show_their_concept_and_side_after_emoji_and_in_pairs(show):
    pair = ("👨‍👩‍👧 \ud83d 𝒳 lovely pasta, 😍", "🇮🇱 טעים\nwaited")
    page = show(make_report([(pair, None)]))
    assert marks(page) == [["lovely pasta", "▲#0"], ["😍", "▲#0"], ["טעים", "▲#0"], ["waited", "▼#7"]]
    press(page, "button.cm-step.cm-against")
    assert marks(page) == [["waited", "▼#7"]]


def test_bars_add_up_with_the_baseline(show):
    concepts = [concept(id_, f"c{id_}", 0.1, [(-1) ** id_ * (id_ + 1) / 4], [f"w{id_}"]) for id_ in range(10)]
    report = make_report([(" ".join(f"w{id_}" for id_ in range(10)), None)], REGRESSION, ["stars"], concepts)
    page = show(report)
    for expected_steps in (8, 11):
        *steps, total = (float(amount.replace("−", "-")) for amount in shown(page, ".cm-amount"))
        assert len(steps) == expected_steps
        assert sum(steps) == pytest.approx(total) == report.predictions[0][0]["score"]
        press(page, "button.cm-step", -1)
    ends = of_each(page, ".cm-bar", "[node.offsetLeft, node.offsetLeft + node.offsetWidth]")
    edge = ends[-1][1]  # the total is negative, so its right end is zero
    for step, (left, right) in zip(steps, ends, strict=False):
        start, end = (left, right) if step > 0 else (right, left)
        assert start == pytest.approx(edge, abs=2)
        edge = end
    assert edge == pytest.approx(ends[-1][0], abs=2)


def test_markup_stays_text(show):
    labels = [f"{MARKUP} a", f"{MARKUP} b"]
    concepts = [concept(1, MARKUP, 1.0, [1.0, -1.0], [MARKUP, "<"])]
    changes = {"title": f"</title>{MARKUP}", "metrics": {MARKUP: 1.0}, "confusion": [[0, 1], [0, 0]]}
    page = show(make_report([(MARKUP, f"{MARKUP} unknown")], SINGLE, labels, concepts, **changes))
    assert page.title() == changes["title"]
    assert (len(shown(page, "img")), len(shown(page, "script"))) == (0, 3)
    places = (
        "h1, h3, .chip, .exemplars, #chart, dt, #confusion, #mix-ups, #concept, #truth, .cm-text, .cm-bars, .outcome"
    )
    for place in places.split(", "):
        assert MARKUP in "".join(shown(page, place)), place
    assert of_each(page, "meta[http-equiv]", "node.content")[0].startswith("default-src 'none';")


def test_multi_label(show):
    rows = [("we waited", ["bad", "good"]), ("lovely", ["good"]), ("nothing", [])]
    page = show(make_report(rows, MULTI))
    assert shown(page, ".verdict b") == ["bad", "good", "no label"]
    press(page, "#mistakes")
    assert marks(page) == [["waited", "▲#7"]]
    press(page, ".accounts button", 1)
    assert marks(page) == [["waited", "▼#7"]]
    assert shown(page, ".cm-total") == ["Total for good−1.45"]


def test_regression_lists_its_largest_errors(show):
    concepts = [replace(each, weights=each.weights[1:]) for each in CONCEPTS]
    page = show(make_report([("lovely", 0.0), ("we waited", 3.0), ("pasta", None)], REGRESSION, ["stars"], concepts))
    assert shown(page, "#predicted option") == ["Any", "high stars", "low stars"] and not visible(page, "#truth")
    press(page, "#mistakes")
    assert shown(page, ".verdict > span") == ["Predicted stars -1.45", "✗ Far off. True value 3"]


def test_regression_with_several_values(show):
    page = show(make_report([("lovely", [-1.0, 0.5])], REGRESSION))
    press(page, ".accounts button", 1)
    assert shown(page, ".verdict b") == ["bad -1.05"]
    assert shown(page, ".outcome")[0].endswith("True value -1")


def test_a_long_text_opens_at_what_matters(show):
    text = "some filler " * 300 + "we waited " + "more filler " * 300 + "needle"
    page = show(make_report([(text, None)]))
    assert len(shown(page, ".cm-text")[0]) < 700
    assert marks(page) == [["waited", "▲#7"]]
    enter(page, "#search", "needle")
    assert shown(page, ".cm-text")[0].endswith("needle")
    press(page, ".cm-text + .link")
    assert shown(page, ".cm-text") == [text]


def test_eighty_labels_and_concepts_fit_a_phone(show):
    labels = [f"a_label_with_a_very_long_name_and_no_place_to_break_{number}" for number in range(80)]
    weights = [math.sin(number) for number in range(160)]
    concepts = [concept(id_, "name" * 20, 1 / 80, weights[id_ : id_ + 80], [f"w{id_}"]) for id_ in range(80)]
    rows = [("w1 w2 " + "x" * 300, labels[:2])]
    page = show(make_report(rows, MULTI, labels, concepts, title="t" * 99, confusion=[[1] * 80] * 80), "", NARROW_PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= NARROW_PHONE["width"]


def test_a_page_that_would_be_too_large_keeps_a_prefix_and_each_example_and_says_so(show, tmp_path, monkeypatch):
    monkeypatch.setattr(report_module, "MAX_BYTES", 100_000)
    rows = [(f"{number} " + "語" * 500, None) for number in range(100)] + [("we waited", None)]
    page = show(make_report(rows, total_texts=10_000, quoted=[100]))
    assert 95_000 < (tmp_path / "report.html").stat().st_size < 101_000
    kept = shown(page, "#count")[0].split()[0]
    assert f"random sample of {kept} of the 10,000 texts" in visible(page, "#sample")[0]
    assert shown(page, ".cm-text")[0].startswith("0 ")
    press(page, "a[href='#concept=7']")
    assert shown(page, ".cm-text") == ["we waited"]


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(InputError, match="Cannot write the report"):
        write_report(make_report(REVIEWS), tmp_path / "taken")
    assert [path.name for path in tmp_path.rglob("*")] == ["taken"]
