"""Each command: its workflow, called with its flags, and the printing of the result."""

import os
import re
from collections.abc import Sequence
from itertools import chain
from json import dumps
from typing import Any

from .. import workflows
from ..data.tables import listing
from ..deploying.writers import as_json
from ..errors import InputError
from ..models.modeling_concept import ConceptPreTrainedModel
from ..reporting.changes import print_changes
from ..reporting.terminal import (
    print_agreement,
    print_explanation,
    print_metrics,
    print_model,
    print_moves,
    print_weights,
)
from ..reporting.themes import print_themes


def _print_trained(model: ConceptPreTrainedModel) -> None:
    if os.environ.get("RANK", "0") == "0":  # torchrun sets it
        print_model(model)
        print()
        print_metrics(model.config.summary["metrics"])


def train(output_dir: str, **options: Any) -> None:
    _print_trained(workflows.train(output=output_dir, **options))


def discover(output_dir: str, **options: Any) -> None:
    print_model(workflows.discover(output=output_dir, **options))


def enhance(output_dir: str, **options: Any) -> None:
    _print_trained(workflows.enhance(output=output_dir, **options))


def mimic(output_dir: str, json: bool, **options: Any) -> None:
    if (stand_in := workflows.mimic(output=output_dir, **options)) is None:
        return
    agreement = {name: value for name, value in vars(stand_in).items() if name != "trainer"}
    if json:
        print(dumps(agreement))
    else:
        _print_trained(stand_in.trainer.model)
        print_agreement(agreement)


def _named_number(item: str) -> tuple[str, float]:
    name, _, value = item.rpartition("=")
    try:
        return name.strip(), float(value if name else "")
    except ValueError:
        raise InputError(f"--set takes NAME=NUMBER, not {item!r}.") from None


def explain(json: bool, set_concepts: Sequence[str] = (), **options: Any) -> None:
    for explanation in workflows.explain(set_concepts=dict(map(_named_number, set_concepts)), **options):
        if json:
            print(as_json(explanation))
        else:
            print_explanation(explanation)


def evaluate(json: bool, **options: Any) -> None:
    metrics = workflows.evaluate(**options)
    if json:
        return print(dumps(metrics))
    judged = {name: value for name, value in metrics.pop("judged", {}).items() if not isinstance(value, list)}
    print_metrics(
        {name: listing(value) if isinstance(value, list) else value for name, value in metrics.items()} | judged
    )


def report(**options: Any) -> None:
    workflows.report(**options)


def export(**options: Any) -> None:
    workflows.export(**options)


def edit(rename: list[str], disable: list[str], merge: list[str], **options: Any) -> None:
    if malformed := [item for item in rename if "=" not in item]:
        raise InputError(f"--rename takes ID=NAME, not {malformed[0]!r}.")
    # "3,7" lists ids, but a name may hold a comma of its own.
    listed = [item.split(",") if re.fullmatch(r"(?i)(topic:)?\d.*(?<=\d)", item) else [item] for item in disable]
    done = workflows.edit(
        rename=dict(item.split("=", 1) for item in rename),
        disable=list(chain.from_iterable(listed)),
        merge=[item.split(",") for item in merge],
        **options,
    )
    changes = {name: f"{old:.3f} -> {new:.3f} ({new - old:+.3f})" for name, (old, new) in done.changes.items()}
    changes |= (
        {"measured on": str(done.measured_on)} if changes else {"accuracy": "not measured; give --data with labels"}
    )
    flipped = ", ".join(f"{concept} ({done.model.config.concept_names[concept]})" for concept in done.flipped)
    print_model(done.model)
    if done.moves is not None:
        print_moves(done.moves)
    if not done.model.config.has_labels:
        return
    print()
    print_metrics(changes | {"flipped direction": flipped or "no concept"})


def themes(json: bool, **options: Any) -> None:
    result = workflows.themes(**options)
    if json:
        return print(dumps(result))
    print_themes(result)


def compare(json: bool, **options: Any) -> None:
    result = workflows.compare(**options)
    if json:
        return print(dumps(result))
    print_changes(result)


def simulate(json: bool, **options: Any) -> None:
    result = workflows.simulate(**options)
    if json:
        return print(dumps(result))
    lists = {name: ", ".join(f"{value:.3f}" for value in result[name]) for name in ("quartiles", "students")}
    print_metrics(result | lists | {"examples": ", ".join(f"{n:,} {part}" for part, n in result["examples"].items())})


def scaffold(output_dir: str, **options: Any) -> None:
    explainer = workflows.scaffold(output=output_dir, **options)
    print_weights(explainer.heads)
    if explainer.concepts:
        print()
        print_weights(explainer.concepts)
