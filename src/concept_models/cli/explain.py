"""`concept-models explain`"""

import argparse
import json

from ..data.loading import load_texts
from ..errors import InputError
from ..explaining.explanation import Explainer
from ..explaining.reading import read_texts
from ..reporting.terminal import print_explanation
from .models import load_trained, reads_pairs
from .options import DATA_HELP, MODEL_HELP, add_data_options, data_options


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("texts", metavar="TEXT", nargs="*", help="the texts to explain")
    parser.add_argument(
        "--text-pair", action="append", metavar="TEXT", help="each TEXT's second text, for a model of pairs"
    )
    parser.add_argument("--input", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--json", action="store_true", help="print one line of JSON per text, in input order")
    parser.add_argument(
        "--without", action="append", default=[], metavar="ID", help="predict without this concept; may be repeated"
    )
    add_data_options(parser, split=True)
    return parser


def run(options: argparse.Namespace) -> None:
    if bool(options.texts) == bool(options.input):
        raise InputError("Give either some TEXT or --input DATA.")
    model, tokenizer = load_trained(options.model)
    explain = Explainer(model, options.without)
    texts, pairs = options.texts, options.text_pair
    if options.input:
        rows = load_texts(options.input, data_options(options), options.split, reads_pairs(model)).to_dict()
        texts, pairs = rows["text"], rows.get("text_pair")
    elif (pairs or reads_pairs(model)) and len(pairs or ()) != len(texts):
        raise InputError("For pairs, give one --text-pair for each TEXT.")
    for explanation in map(explain, read_texts(model, tokenizer, texts, pairs)):
        if options.json:
            print(json.dumps(explanation))
        else:
            print_explanation(explanation)
