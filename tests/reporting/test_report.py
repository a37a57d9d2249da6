"""The report, as headless Chromium shows it."""

import math
import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from concept_models.errors import InputError
from concept_models.judging.protocol import Exemplar, Span
from concept_models.reporting import report as report_module
from concept_models.reporting.report import ConceptSummary, Report, write_report

SINGLE, MULTI, REGRESSION = "single_label_classification", "multi_label_classification", "regression"
MARKUP = "</script><!--<script>console.error(1)</script><img src=x.png>\"'&amp;{{ 7*7 }}"
PHONE = {"width": 360, "height": 740}


def spans_of(text, words):
    return [Span(*match.span(), 0.8) for match in re.finditer(r"\w+|\S", text) if match[0] in words]


def concept(id_, name, importance, weights, words):
    passage = f"🍝 so {words[0]} again"
    return ConceptSummary(id_, name, importance, weights, words, [Exemplar(passage, tuple(spans_of(passage, words)))])


CONCEPTS = [
    concept(0, "tasty food", 0.3, [-1.0, 1.0], ["lovely", "pasta", "😍", "טעים"]),
    concept(7, "long wait", 0.7, [1.5, -1.5], ["waited", "hour"]),
]


def explain(texts, task, labels, concepts):
    """What a model would say if each concept attended to exactly its own words."""
    fields = dict(zip(["text", "text_pair"], [texts] if isinstance(texts, str) else texts, strict=False))
    active = []
    for each in concepts:
        spans = [
            span._asdict() | ({"field": field} if len(fields) > 1 else {})
            for field, text in fields.items()
            for span in spans_of(text, each.words)
        ]
        if spans:
            active.append(
                (each.weights, {"id": each.id, "name": each.name, "activation": 0.8 * len(spans), "spans": spans})
            )
    accounts = []
    for label, name in enumerate(labels):
        parts = [part | {"contribution": weights[label] * part["activation"]} for weights, part in active]
        parts.sort(key=lambda part: -abs(part["contribution"]))
        logit = -0.25 + sum(part["contribution"] for part in parts)
        score = logit if task == REGRESSION else (1 + math.tanh(logit / 2)) / 2
        accounts.append({"label": name, "score": score, "baseline": -0.25, "concepts": parts})
    scores = {account["label"]: account["score"] for account in accounts}
    if task == SINGLE:
        return fields | max(accounts, key=lambda account: account["score"]) | {"scores": scores}
    if len(labels) == 1:
        return fields | accounts[0]
    predicted = [name for name in labels if task == REGRESSION or scores[name] > 0.5]
    return fields | {"labels": predicted, "scores": scores, "explanations": accounts}


def make_report(rows, task=SINGLE, labels=("bad", "good"), concepts=CONCEPTS, **changes):
    predictions = [(explain(texts, task, labels, concepts), truth) for texts, truth in rows]
    return replace(Report("Reviews", task, labels, concepts, {}, None, predictions, len(rows)), **changes)


REVIEWS = [
    ("lovely pasta at the Café", "good"),
    ("we waited, but lovely", "good"),
    ("lovely pasta, but we waited an hour", "bad"),
]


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

    def open_report(report):
        write_report(report, tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_report
    assert problems == []


def shown(page, selector):
    return page.locator(selector).all_text_contents()


def marks(page):
    return page.locator("#list mark").evaluate_all("marks => marks.map(mark => [mark.textContent, mark.dataset.tag])")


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
    page.fill("#search", "cafe LOVELY")
    page.press("#search", "Enter")
    assert shown(page, ".cm-text") == [first]
    page.fill("#search", ".*")
    assert shown(page, "#count") == ["No predictions match."]
    page.click(".concept a[href='#concept=7']")  # clears the search
    expect(page.locator("#search")).to_have_value("")
    assert shown(page, ".cm-text") == [third, second]
    page.select_option("#concept", "0")
    page.select_option("#truth", label="good")
    assert shown(page, ".cm-text") == [first, second]
    page.check("#mistakes")
    assert shown(page, ".cm-text") == [second]
    page.select_option("#predicted", label="good")
    assert shown(page, ".cm-text") == []


def test_pages(show):
    page = show(make_report([(f"text {number}", None) for number in range(12)]))
    page.click("#next")
    assert shown(page, ".cm-text") == ["text 10", "text 11"]
    assert page.is_disabled("#next")
    assert page.is_hidden("#mistakes")
    assert page.evaluate("document.activeElement.id") == "previous"
    page.fill("#search", "3")
    assert shown(page, ".cm-text") == ["text 3"]


def test_the_address_keeps_the_filters_and_they_can_be_cleared(show):
    page = show(make_report(REVIEWS))
    page.locator("#search").press_sequentially("waited")
    page.select_option("#truth", label="good")
    page.reload()
    assert shown(page, ".cm-text") == ["we waited, but lovely"] and page.url.endswith("#search=waited&truth=1")
    page.click("#clear")
    assert page.locator(".prediction").count() == 3 and page.is_hidden("#clear")
    for expected in (1, 2, 3):  # a whole search is one step
        page.go_back()
        expect(page.locator(".prediction")).to_have_count(expected)


def test_the_searched_word_is_marked(show):
    page = show(make_report(REVIEWS))
    page.fill("#search", "cafe asta")
    assert shown(page, ".found") == ["asta", "Café"] and marks(page) == [["lovely pasta", "▲#0"]]


def test_a_mistake_shows_why_the_true_label_lost(show):
    page = show(make_report(REVIEWS, biases=[-0.25, -0.25]))
    assert page.locator(".accounts").count() == 1
    page.click("text=Why not good")
    mistake = page.locator(".prediction", has=page.locator(".wrong"))
    assert mistake.locator(".cm-amount").all_text_contents() == ["+0.00", "−2.40", "+1.60", "−0.80"]
    assert "good against bad" in mistake.locator(".cm-total").inner_text()


def test_a_bar_of_nothing_is_folded_away(show):
    page = show(
        make_report(
            [("lovely faint", None)], concepts=[CONCEPTS[0], concept(2, "trace", 0.1, [-1e-4, 1e-4], ["faint"])]
        )
    )
    assert "trace" not in page.inner_text(".cm-bars") and "1 more concept" in page.inner_text(".cm-bars")


def test_print_is_dark_on_white_and_has_the_filter_and_the_summarys_concepts(show):
    concepts = [concept(id_, f"c{id_}", 1 / (id_ + 1), [1.0, -1.0], [f"w{id_}"]) for id_ in range(20)]
    outcomes = [{"name": "bad", "share": 1.0, "drivers": [[19, 0.5]]}]
    page = show(make_report([("w19", "bad")], concepts=concepts, outcomes=outcomes, quality="Good."))
    page.select_option("#truth", label="bad")
    page.emulate_media(media="print", color_scheme="dark")
    try:
        assert page.locator(".concept", has_text="c19 #19").is_visible()
        assert page.inner_text("#stated") == "Filtered by true label: bad." and page.is_visible("#stated")
        style = "(({ color, backgroundColor }) => [color, backgroundColor])(getComputedStyle(document.body))"
        assert page.evaluate(style) == ["rgb(26, 33, 48)", "rgb(255, 255, 255)"]
    finally:
        page.emulate_media(media="screen", color_scheme="light")


def test_words_show_their_concept_and_side_after_emoji_and_in_pairs(show):
    pair = ("👨‍👩‍👧 \ud83d 𝒳 lovely pasta, 😍", "🇮🇱 טעים\nwaited")
    page = show(make_report([(pair, None)]))
    assert marks(page) == [["lovely pasta", "▲#0"], ["😍", "▲#0"], ["טעים", "▲#0"], ["waited", "▼#7"]]
    page.click("button.cm-step.cm-against")
    assert marks(page) == [["waited", "▼#7"]]


def test_bars_add_up_with_the_baseline(show):
    concepts = [concept(id_, f"c{id_}", 0.1, [(-1) ** id_ * (id_ + 1) / 4], [f"w{id_}"]) for id_ in range(10)]
    report = make_report([(" ".join(f"w{id_}" for id_ in range(10)), None)], REGRESSION, ["stars"], concepts)
    page = show(report)
    for expected_steps in (8, 11):
        *steps, total = (float(amount.replace("−", "-")) for amount in shown(page, ".cm-amount"))
        assert len(steps) == expected_steps
        assert sum(steps) == pytest.approx(total) == report.predictions[0][0]["score"]
        page.locator("button.cm-step").last.click()
    ends = page.locator(".cm-bar").evaluate_all("bars => bars.map(b => [b.offsetLeft, b.offsetLeft + b.offsetWidth])")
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
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 3)
    places = (
        "h1, h3, .chip, .exemplars, #chart, dt, #confusion, #mix-ups, #concept, #truth, .cm-text, .cm-bars, .outcome"
    )
    for place in places.split(", "):
        assert MARKUP in "".join(shown(page, place)), place
    assert page.get_attribute("meta[http-equiv]", "content").startswith("default-src 'none';")


def test_multi_label(show):
    rows = [("we waited", ["bad", "good"]), ("lovely", ["good"]), ("nothing", [])]
    page = show(make_report(rows, MULTI))
    assert shown(page, ".verdict b") == ["bad", "good", "no label"]
    page.check("#mistakes")
    assert marks(page) == [["waited", "▲#7"]]
    page.click(".accounts button:has-text('good')")
    assert marks(page) == [["waited", "▼#7"]]
    assert shown(page, ".cm-total") == ["Total for good−1.45"]


def test_regression_lists_its_largest_errors(show):
    concepts = [replace(each, weights=each.weights[1:]) for each in CONCEPTS]
    page = show(make_report([("lovely", 0.0), ("we waited", 3.0), ("pasta", None)], REGRESSION, ["stars"], concepts))
    assert page.is_hidden("#predicted")
    page.check("#mistakes")
    assert shown(page, ".verdict > span") == ["Predicted stars -1.45", "✗ Far off. True value 3"]


def test_regression_with_several_values(show):
    page = show(make_report([("lovely", [-1.0, 0.5])], REGRESSION))
    page.click(".accounts button:has-text('bad')")
    assert shown(page, ".verdict b") == ["bad -1.05"]
    assert shown(page, ".outcome")[0].endswith("True value -1")


def test_a_long_text_opens_at_what_matters(show):
    text = "some filler " * 300 + "we waited " + "more filler " * 300 + "needle"
    page = show(make_report([(text, None)]))
    assert len(shown(page, ".cm-text")[0]) < 700
    assert marks(page) == [["waited", "▲#7"]]
    page.fill("#search", "needle")
    assert shown(page, ".cm-text")[0].endswith("needle")
    page.click("text=Show the whole text")
    assert shown(page, ".cm-text") == [text]


def test_eighty_labels_and_concepts_fit_a_phone(show):
    labels = [f"a_label_with_a_very_long_name_and_no_place_to_break_{number}" for number in range(80)]
    weights = [math.sin(number) for number in range(160)]
    concepts = [concept(id_, "name" * 20, 1 / 80, weights[id_ : id_ + 80], [f"w{id_}"]) for id_ in range(80)]
    rows = [("w1 w2 " + "x" * 300, labels[:2])]
    page = show(make_report(rows, MULTI, labels, concepts, title="t" * 99, confusion=[[1] * 80] * 80))
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_an_empty_report(show):
    assert shown(show(make_report([], concepts=[])), "#count") == ["No predictions match."]


def test_a_page_that_would_be_too_large_keeps_a_prefix_and_says_so(show, tmp_path, monkeypatch):
    monkeypatch.setattr(report_module, "MAX_BYTES", 100_000)
    page = show(make_report([(f"{number} " + "語" * 500, None) for number in range(100)], total_texts=10_000))
    assert 95_000 < (tmp_path / "report.html").stat().st_size < 101_000
    kept = shown(page, "#count")[0].split()[0]
    assert f"random sample of {kept} of the 10,000 texts" in page.inner_text("#sample")
    assert shown(page, ".cm-text")[0].startswith("0 ")


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(InputError, match="Cannot write the report"):
        write_report(make_report(REVIEWS), tmp_path / "taken")
    assert [path.name for path in tmp_path.rglob("*")] == ["taken"]
