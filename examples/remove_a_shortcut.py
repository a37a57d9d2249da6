"""Plant a shortcut in real training data, find it among the concepts, and disable it.

python examples/remove_a_shortcut.py FOLDER

FOLDER holds train.parquet and test.parquet, with the columns `text` and `label`. In training, every text of the
commonest label ends with its source's tag. A model leans on that, and misses the label on clean texts, which have none.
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

mended = edit_concepts(misled, disable=shortcuts)
accuracy = {"trained without the tag": clean_accuracy(honest), "trained with it": clean_accuracy(misled)}
# The other concepts had no need to speak for that label while the tag did, so the classifier is fitted again.
refit_classifier(mended, tokenizer, tagged)
accuracy["disabled, and refitted on the tagged texts"] = clean_accuracy(mended)
# The tag can also colour the other words of its clause. Now that it is known, it can be taken out.
refit_classifier(mended, tokenizer, tagged.map(lambda row: {"text": row["text"].removesuffix(f" ({TAG})")}))
accuracy["disabled, and refitted with the tag taken out"] = clean_accuracy(mended)

best, worst, _, after = accuracy.values()
print("Accuracy on clean texts:", *(f"{value:.3f} {stage}" for stage, value in accuracy.items()), sep="\n  ")
if best > worst:  # where the texts tell the labels plainly, a model has no need of the tag
    print(f"That wins back {(after - worst) / (best - worst):.0%} of the loss.")
