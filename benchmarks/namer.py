"""How a chat model names a trained model's most important concepts, beside the names that they have.

transformers serve HuggingFaceTB/SmolLM2-1.7B-Instruct --port 8000 &
python benchmarks/namer.py MODEL DATA HuggingFaceTB/SmolLM2-1.7B-Instruct http://127.0.0.1:8000/v1
"""

import argparse
import time

from common import print_table

from concept_models import JudgeError, OpenAIJudge
from concept_models.cli.models import load_trained
from concept_models.data.loading import stream_inputs
from concept_models.explaining.clauses import find_clauses
from concept_models.explaining.evidence import gather_evidence
from concept_models.explaining.reading import read_texts
from concept_models.training.labelling import describe_task

parser = argparse.ArgumentParser(description=__doc__)
for name in ("model", "data", "chat_model", "base_url"):
    parser.add_argument(name)
parser.add_argument("--concepts", type=int, default=5)
options = parser.parse_args()

model, tokenizer = load_trained(options.model)
readings = dict(enumerate(read_texts(model, tokenizer, next(stream_inputs(options.data)).inputs["text"])))
config, rows = model.config, []
concepts = sorted(config.live_concepts, key=lambda concept: -config.concept_importances[concept])[: options.concepts]
judge = OpenAIJudge(options.chat_model, base_url=options.base_url, max_concurrency=1, timeout=600)
for concept, evidence in gather_evidence(readings, find_clauses(model, tokenizer, readings), concepts).items():
    start = time.perf_counter()
    try:
        [naming] = judge.name_concepts([evidence], describe_task(model))
    except JudgeError as error:
        print(error)
        break
    answer = "(no usable answer)" if naming is None else naming.name or "(no shared meaning)"
    rows.append(
        {"name": config.concept_names[concept], "answer": answer, "seconds": round(time.perf_counter() - start)}
    )
print_table(rows, ["name", "answer", "seconds"])
