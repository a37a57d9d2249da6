"""The tutorial and the README, run as they are printed. This is the one run from end to end with a real encoder."""

import json
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hub_server import hub_server
from transformers import AutoModel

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
    unjudged = dict.fromkeys(["discover", "edit"], ("--judge", "none"))
    printed = follow(NOTEBOOK, cli, tmp_path / "home", unjudged | {"train": ["--judge", f"local:{MINILM}"]})
    config = AutoModel.from_pretrained("reviews").config
    metrics = config.training_summary["metrics"]
    assert metrics["validation_accuracy"] > 0.7 and metrics["validation_effective_concepts"] > 12
    assert metrics["validation_filler_share"] < 0.15
    assert any({"loud", "noisy"} <= set(words) for words in config.concept_words)
    assert {"food", "staff", "waiting time", "noise"} <= set(config.topic_names)
    assert "delicious" in printed["explain"] and "2026-04" in printed["themes"] and "config.json" in printed["uploaded"]
    assert Path("changes.html").is_file() and Path("mended", "report.html").is_file()

    Path("readme").mkdir()
    monkeypatch.chdir("readme")
    (tmp_path / "reviews").rename("my-classifier")
    tweets = pd.read_csv(ROOT / "src/concept_models/data/sample_reviews.csv")[:400]
    tweets.assign(airline=["a", "b"] * 200, date=["2015-02-20"] * 200 + ["2015-02-21"] * 200).to_csv("tweets.csv")
    small = ["--model", encoder, "--judge", "none"]
    quickly = {"discover": small} | dict.fromkeys(["train", "mimic"], (*small, "--max-steps", 2))
    printed = follow(as_notebook("README.md"), cli, tmp_path / "home", quickly)
    assert printed.keys() == {"discover", "train", "explain", "themes", "compare", "mimic"}
    assert "agree" in printed["mimic"]
