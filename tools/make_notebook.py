"""Write the tutorial as a notebook. Run it from the repository's root after each change to the tutorial."""

import json
import re
from pathlib import Path

BLOCK = re.compile(r"```(bash|python)\n(.*?)```", re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\((?!http)")


def cells(page: str) -> list[dict]:
    found = []
    first, *rest = BLOCK.split(page)
    for language, code, prose in [(None, "", first), *zip(rest[::3], rest[1::3], rest[2::3], strict=True)]:
        if language == "bash":
            code = re.sub(r"^(?=concept-models)", "!", code, flags=re.MULTILINE)
        if code:
            found.append({"cell_type": "code", "source": code.strip(), "execution_count": None, "outputs": []})
        if prose.strip():
            found.append({"cell_type": "markdown", "source": RELATIVE_LINK.sub("](../docs/", prose.strip())})
    return [cell | {"id": str(at), "metadata": {}} for at, cell in enumerate(found)]


def notebook(page: str) -> dict:
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return {"cells": cells(page), "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5}


if __name__ == "__main__":
    tutorial = Path("docs/tutorial.md").read_text("utf-8")
    Path("examples/tutorial.ipynb").write_text(json.dumps(notebook(tutorial), indent=1) + "\n", "utf-8")
