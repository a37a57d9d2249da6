"""Plant a shortcut in real training data, find it among the concepts, and disable it.

python examples/remove_a_shortcut.py FOLDER

FOLDER holds train.parquet and test.parquet, with the columns `text` and `label`. In training, every text of the first
label ends with its source's tag. A model leans on that, and then misses the label on clean texts, which have no tag.
"""

import argparse
import tempfile

import numpy as np
from datasets import load_dataset
from transformers import AutoTokenizer, pipeline, set_seed

from concept_models import (
    ConceptTrainer,
    ConceptTrainingArguments,
    ModelForConceptClassification,
    edit_concepts,
    refit_classifier,
)

TAG = "Syndicated"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--rows", type=int, default=1500, help="of each split")
parser.add_argument("--test-split", default="test")
options = parser.parse_args()

files = {"train": "train.parquet", "test": f"{options.test_split}.parquet"}
train, test = (
    split.shuffle(seed=0).take(min(options.rows, len(split)))
    for split in load_dataset(options.folder, data_files=files).values()
)
tagged = train.map(lambda row: {"text": f"{row['text']} ({TAG})" if row["label"] == 0 else row["text"]})
tokenizer = AutoTokenizer.from_pretrained(options.model)


def fit(dataset):
    set_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        model = ModelForConceptClassification.from_backbone(options.model)
        args = ConceptTrainingArguments(folder, save_strategy="no", logging_strategy="no")
        ConceptTrainer(model, args, train_dataset=dataset, processing_class=tokenizer).train()
    return model


def clean_accuracy(model):
    explanations = pipeline("concept-classification", model=model, tokenizer=tokenizer)(test["text"][:], batch_size=8)
    return np.mean([model.config.label2id[found["label"]] for found in explanations] == np.array(test["label"]))


honest, misled = fit(train), fit(tagged)
config = misled.config
shortcuts = [concept for concept in config.live_concepts if TAG.lower() in config.concept_words[concept][:1]]
for concept in shortcuts:
    print(f"Concept {concept}, {config.concept_names[concept]!r}: {config.concept_importances[concept]:.0%} importance")

# The other concepts had no need to speak for that label while the tag did, so the classifier is fitted again.
mended = edit_concepts(misled, disable=shortcuts)
refit_classifier(mended, tokenizer, tagged)

best, worst, after = map(clean_accuracy, (honest, misled, mended))
print(
    f"Accuracy on clean texts: {best:.3f} without the shortcut, {worst:.3f} with it, {after:.3f} once it is disabled."
)
print(f"That wins back {(after - worst) / (best - worst):.0%} of the loss.")
