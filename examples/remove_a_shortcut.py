"""Plant a shortcut in real training data, find it among the concepts, and train again without it.

python examples/remove_a_shortcut.py FOLDER

FOLDER holds train.parquet and test.parquet, with the columns `text` and `label`. In training, every text of the
commonest label ends with its source's tag. A model leans on that, and misses the label on clean texts, which have none.
"""

import argparse
import re
import tempfile
from collections import Counter

import numpy as np
from datasets import load_dataset
from transformers import AutoTokenizer, pipeline, set_seed

from concept_models import ConceptTrainer, ConceptTrainingArguments, ModelForConceptClassification

TAG = "Syndicated"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--rows", type=int, default=1200, help="of each split")
parser.add_argument("--test-split", default="test")
options = parser.parse_args()

files = {"train": "train.parquet", "test": f"{options.test_split}.parquet"}
train, test = (
    split.shuffle(seed=0).take(min(options.rows, len(split)))
    for split in load_dataset(options.folder, data_files=files).values()
)
target = np.bincount(train["label"]).argmax()
tagged = train.map(lambda row: {"text": f"{row['text']} ({TAG})" if row["label"] == target else row["text"]})
tokenizer = AutoTokenizer.from_pretrained(options.model)


def fit(dataset, ignore=None):
    set_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        model = ModelForConceptClassification.from_backbone(options.model)
        args = ConceptTrainingArguments(folder, save_strategy="no", logging_strategy="no", ignore=ignore)
        ConceptTrainer(model, args, train_dataset=dataset, processing_class=tokenizer).train()
    return model


def clean_accuracy(model):
    explanations = pipeline("concept-classification", model=model, tokenizer=tokenizer)(test["text"][:], batch_size=8)
    return np.mean([model.config.label2id[found["label"]] for found in explanations] == np.array(test["label"]))


honest, misled = fit(train), fit(tagged)
config = misled.config
explain = pipeline("concept-classification", model=misled, tokenizer=tokenizer)
on_tag = Counter()  # by concept, its attention to the tag
for found in explain([text for text in tagged["text"] if TAG in text]):
    for concept in found["concepts"]:
        spans = [span for span in concept["spans"] if found["text"][span["start"] : span["end"]] == TAG]
        on_tag[concept["id"]] += sum(span["weight"] for span in spans)
shortcuts = [concept for concept, weight in on_tag.most_common() if weight]
for concept in shortcuts:
    print(f"Concept {concept}, {config.concept_names[concept]!r}: {config.concept_importances[concept]:.0%} importance")

accuracy = {"trained without the tag": clean_accuracy(honest), "trained with it": clean_accuracy(misled)}
# Disabling those concepts would only hand the tag to the others, so the tokenizer leaves it out.
accuracy["trained with it, but ignoring it"] = clean_accuracy(fit(tagged, ignore=[re.escape(f"({TAG})")]))

best, worst, after = accuracy.values()
print("Accuracy on clean texts:", *(f"{value:.3f} {stage}" for stage, value in accuracy.items()), sep="\n  ")
if best > worst:  # where the texts tell the labels plainly, a model has no need of the tag
    print(f"That wins back {(after - worst) / (best - worst):.0%} of the loss.")
