"""Options that several commands share."""

import argparse

DATA_HELP = "a file (CSV, TSV, JSON, JSON Lines, Parquet, xlsx), a folder of train/validation/test files, or a Hub id"
MODEL_HELP = "a trained concept model: a folder or a Hub id"
PRIVACY_HELP = "a new repository is private unless this is false"
JUDGES = "local, local:ENCODER, phrases, hf:NAME, openai:NAME or none"
# The library has these too, but importing it takes seconds. A test keeps them the same.
CONTEXTS = ("clause", "sentence", "text")
PERIODS = ("day", "week", "month", "quarter", "year")
PROBLEM_TYPES = ("single_label_classification", "multi_label_classification", "regression")


def true_or_false(word: str) -> bool:
    if word.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"give true or false, not {word!r}")
    return word.lower() == "true"


def reword(parser: argparse.ArgumentParser, field: str, help: str) -> None:
    """Change the help of the flag that a dataclass's field has made."""
    for action in parser._actions:
        if action.dest == field:
            action.help = help


def add_data_options(parser: argparse.ArgumentParser, columns: bool = True, split: bool = False) -> None:
    if columns:
        parser.add_argument("--text-column", help="the column of texts")
        parser.add_argument("--text-pair-column", help="the column of second texts, for pairs")
        parser.add_argument("--label-column", help="the column of labels")
    parser.add_argument("--encoding", help="of a text file, if it is not UTF-8, UTF-16 or Windows-1252")
    parser.add_argument("--sheet", metavar="NAME", help="of a workbook that has several")
    parser.add_argument("--skip-rows", type=int, metavar="N", help="rows of headings under the header")
    if split:
        parser.add_argument("--split", help="of a folder or Hub data set; by default test, else validation")


def add_judge_options(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("--judge", default=default, help=f"{JUDGES} (default: {default})")
    parser.add_argument("--task-description", help="what the model predicts, in a sentence, for the judge")
    parser.add_argument(
        "--base-url", help="of an OpenAI-compatible server; it gets OPENAI_API_KEY only if OPENAI_BASE_URL names it too"
    )
    parser.add_argument("--highlight-model", help="a cheaper model than NAME to judge the clauses")
    parser.add_argument("--max-requests", type=int, help="stop rather than send more requests than this")
    parser.add_argument("--max-total-tokens", type=int, help="stop rather than spend more tokens than this")
    parser.add_argument("--max-concurrency", type=int, metavar="N", help="the most requests under way at once (8)")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="to wait for one answer (120)")
    parser.add_argument(
        "--judge-cache", metavar="DIR", help="keep a server's answers here; by default in the output folder, if any"
    )


def add_table_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--every", choices=PERIODS, help="the period to group dates by (default: month)")
    parser.add_argument(
        "--dates", action="append", metavar="[COLUMN=]FORMAT",
        help="day-first, month-first, year-first, spreadsheet or none; with a column, its codes are dates too",
    )  # fmt: skip
    parser.add_argument(
        "--where", action="append", metavar="COLUMN=VALUE", help="only those rows; also != < <= > >=; may be repeated"
    )
    parser.add_argument("--label", help="only the texts for which the model predicts this")
    parser.add_argument("--no-cache", dest="cache", action="store_false", help="keep nothing for later questions")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--output", metavar="FILE", help="also write a .csv file, or an .html page with plots")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    add_data_options(parser, split=True)
