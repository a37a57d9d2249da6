"""The tutorial and the README, run as they are printed. This is the one run from end to end with a real encoder."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hub_server import hub_server
from transformers import AutoModel

ROOT = Path(__file__).parents[1]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def follow(page, cli, home, additions):
    """Run a page's Python blocks and its commands. `additions` has flags that make a command quicker, by its name."""
    printed = {}
    for language, code in re.findall(r"```(bash|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if language == "bash":
            for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
                if program == "concept-models":
                    printed[arguments[0]] = cli(*arguments, *additions.get(arguments[0], []))
        elif "push_to_hub" in code:  # the client reads the Hub's address when it is imported
            with hub_server(home) as hub:
                subprocess.run([sys.executable, "-c", code], env=hub.environment, check=True)
            printed["uploaded"] = set(hub.repos["your-name/reviews"])
        else:
            exec(code, {})
    return printed


@pytest.mark.slow
def test_the_tutorial_and_then_the_readme(cli, encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    judge = ["--judge", f"local:{MINILM}"]
    printed = follow("docs/tutorial.md", cli, tmp_path / "home", {"train": judge, "edit": judge})
    config = AutoModel.from_pretrained("reviews").config
    metrics = config.training_summary["metrics"]
    assert metrics["validation_accuracy"] > 0.7 and metrics["validation_effective_concepts"] > 12
    assert metrics["validation_filler_share"] < 0.15
    assert any({"loud", "noisy"} <= set(words) for words in config.concept_words)
    assert "Lovely" in printed["explain"] and "2026-04" in printed["themes"] and "config.json" in printed["uploaded"]
    assert Path("changes.html").is_file() and Path("mended", "report.html").is_file()

    Path("reviews").rename("my-classifier")
    Path("reviews.csv").write_bytes((ROOT / "src/concept_models/data/sample_reviews.csv").read_bytes())
    quickly = ["--model", encoder, "--judge", "none", "--max-steps", 2]
    printed = follow("README.md", cli, tmp_path / "home", {"train": quickly, "mimic": quickly})
    assert printed.keys() == {"train", "explain", "themes", "compare", "mimic"} and "agree" in printed["mimic"]
