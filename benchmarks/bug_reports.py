"""Long tickets with logs and code, made from the standard library. The label is the package that a ticket is about.

python benchmarks/bug_reports.py DIR

Each ticket has a sentence or two of one function's documentation, lines of its code, and a log that says nothing.
"""

import ast
import random
import sys
import sysconfig
from pathlib import Path

import pandas as pd

PACKAGES = ("asyncio", "email", "http", "importlib", "logging", "tkinter", "unittest", "urllib")
TICKETS_PER_PACKAGE = 130
SPLITS = {"train": 0.6, "validation": 0.15, "test": 0.25}
OPENINGS = (
    "This broke after the upgrade.",
    "Seen twice on staging.",
    "Not sure if this is a bug.",
    "Please have a look.",
)
LEVELS = ("INFO", "INFO", "DEBUG", "WARN", "ERROR")
EVENTS = ("worker started", "health check passed", "retrying job", "cache miss", "gc pause", "config reloaded")


def documented_functions(package: str) -> list[tuple[str, list[str]]]:
    """Each one's first paragraph of documentation, and its lines of code."""
    found = {}
    for path in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef) and (words := ast.get_docstring(node)) and node.body[1:]:
                code = "\n".join(map(ast.unparse, node.body[1:]))
                found[" ".join(words.split("\n\n")[0].split())] = code.splitlines()
    return list(found.items())


def ticket(words: str, code: list[str], chance: random.Random) -> str:
    def log_line() -> str:
        time = f"{chance.randrange(24):02}:{chance.randrange(60):02}:{chance.randrange(60):02}"
        return f"{time} {chance.choice(LEVELS)} {chance.choice(EVENTS)} id={chance.getrandbits(16):x}"

    log = [log_line() for _ in range(chance.choice([0, 2, 5, 10, 25]))]
    return "\n".join([f"{chance.choice(OPENINGS)} {words}", "", "```", *code[:8], "```", "", *log])


def main(folder: Path) -> None:
    chance, rows = random.Random(0), []
    for package in PACKAGES:
        functions = documented_functions(package)
        chance.shuffle(functions)
        rows += [(ticket(*function, chance), package) for function in functions[:TICKETS_PER_PACKAGE]]
    left = pd.DataFrame(rows, columns=["text", "label"]).sample(frac=1, random_state=0)
    folder.mkdir(parents=True, exist_ok=True)
    for split, share in SPLITS.items():
        count = round(share * len(rows))
        left[:count].to_parquet(folder / f"{split}.parquet", index=False)
        left = left[count:]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
