"""The tutorial and the README, run as they are printed. This is the one run from end to end with a real encoder."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from collections import Counter
from itertools import combinations, product
from pathlib import Path

import pandas as pd
import pytest
from hub_server import hub_server
from transformers import AutoModel

from concept_models import workflows

ROOT = Path(__file__).parents[1]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
NOTEBOOK = json.loads((ROOT / "examples/tutorial.ipynb").read_text("utf-8"))


def as_notebook(page):
    return runpy.run_path(ROOT / "tools/make_notebook.py")["notebook"]((ROOT / page).read_text("utf-8"))


def follow(notebook, cli, home, additions):
    """Run its cells. `additions` has flags that make a command quicker, by its name."""
    printed = {}
    for code in (cell["source"] for cell in notebook["cells"] if cell["cell_type"] == "code"):
        if code.startswith(("!", "make", "pip")):
            for program, *arguments in (shlex.split(line) for line in code.replace("\\\n", " ").splitlines()):
                if program == "!concept-models":
                    printed[arguments[0]] = cli(*arguments, *additions.get(arguments[0], []))
        elif "push_to_hub" in code:  # the client reads the Hub's address when it is imported
            with hub_server(home) as hub:
                subprocess.run([sys.executable, "-c", code], env=hub.environment, check=True)
            printed["uploaded"] = set(hub.repos["your-name/reviews"])
        else:
            exec(code, {})
    return printed


def test_the_notebook_is_the_tutorial():
    assert as_notebook("docs/tutorial.md") == NOTEBOOK, "Run tools/make_notebook.py."


@pytest.mark.slow
def test_the_tutorial_and_then_the_readme(cli, encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = follow(NOTEBOOK, cli, tmp_path / "home", {})
    config = AutoModel.from_pretrained("reviews").config
    metrics = config.training_summary["metrics"]
    assert metrics["validation_accuracy"] > 0.8 and metrics["validation_effective_concepts"] > 8
    assert metrics["validation_filler_share"] < 0.15
    assert any({"loud", "noisy"} <= set(words) for words in config.concept_words)
    assert {"food", "staff", "waiting time", "noise"} <= set(config.topic_names)
    assert re.search(r"\d+ +other +food +Portions", printed["edit"]) and re.search(
        r"\+2\d\.\d .* noise", printed["compare"]
    )
    assert "delicious" in printed["explain"] and "2026-04" in printed["themes"] and "config.json" in printed["uploaded"]
    assert Path("changes.html").is_file() and Path("mended", "report.html").is_file()

    Path("readme").mkdir()
    monkeypatch.chdir("readme")
    (tmp_path / "reviews").rename("my-classifier")
    tweets = pd.read_csv(ROOT / "src/concept_models/data/sample_reviews.csv")[:400]
    tweets.assign(airline=["a", "b"] * 200, date=["2015-02-20"] * 200 + ["2015-02-21"] * 200).to_csv("tweets.csv")
    Path("codebook.yaml").write_text(
        re.search(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    )
    small = ["--model", encoder, "--judge", "none"]
    quickly = {"discover": small} | dict.fromkeys(["train", "mimic"], (*small, "--max-steps", 2))
    printed = follow(as_notebook("README.md"), cli, tmp_path / "home", quickly)
    assert printed.keys() == {"discover", "train", "explain", "themes", "compare", "mimic"}
    assert "agree" in printed["mimic"]


@pytest.mark.slow
def test_letters_refrains_and_non_answers_get_their_due_from_a_real_encoder(tmp_path):
    subjects = {
        "delivery": (
            ["My parcel", "The package", "Our delivery"],
            ["never arrived", "is a week late", "was left outside"],
        ),
        "login": (
            ["My password", "The sign-in code", "The reset link"],
            ["is rejected", "locks me out", "has expired"],
        ),
        "battery": (
            ["The battery", "The charger", "My spare battery"],
            ["gets hot", "holds no charge", "drains overnight"],
        ),
    }
    ends, names = ["", " again", " every time", " as usual"], ["Ada", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal"]
    texts = {
        subject: [f"{thing} {fault}{end}." for thing, fault, end in product(*parts, ends)]
        for subject, parts in subjects.items()
    }
    letter = "I oppose the closing of the library. Children need a place to study. Please vote against the cut."
    texts["form letter"] = [f"{letter} {first} {last}son" for first, last in product(names, names[:5])]
    texts["cancelling"] = [f"{text} Please cancel my subscription." for text in texts["login"][:30]]
    texts["nothing"] = ["Don't know", "Not sure", "No comment", "Kind regards"] * 15
    workflows.discover(sum(texts.values(), []), tmp_path, model=MINILM)
    find = workflows.load(tmp_path)
    held = {
        kind: Counter(concept["name"] for each in find(own) for concept in each["concepts"] if concept["present"])
        for kind, own in texts.items()
    }
    assert not held["nothing"] and held["form letter"].pop("form letter") == 40 and held["form letter"].total() <= 4
    assert not any(held[first] & held[second] for first, second in combinations(subjects, 2))
    assert all(held[subject].total() >= len(texts[subject]) for subject in subjects)
    assert [held["cancelling"][name] for name in held["cancelling"].keys() - held["login"].keys()] == [30]


@pytest.mark.slow
def test_a_form_letter_does_not_take_the_texts_on_its_subject(tmp_path):
    reviews = list(pd.read_csv(ROOT / "src/concept_models/data/sample_reviews.csv").text[:200])
    letter = "Please bring back the old menu. The new dishes taste of nothing. The old chef cooked far better food."
    copies = [f"{letter} Guest {number}" for number in range(40)]
    workflows.discover(reviews + copies, tmp_path, model=MINILM)
    is_letter = [
        any(concept["name"] == "form letter" and concept["present"] for concept in each["concepts"])
        for each in workflows.load(tmp_path)(reviews + copies)
    ]
    assert all(is_letter[len(reviews) :]) and sum(is_letter[: len(reviews)]) <= 0.02 * len(reviews)
