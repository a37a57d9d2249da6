"""Upload a trained model to a private Hub repository, and use it from there. Log in first, with `hf auth login`.

python examples/share_on_the_hub.py demo-model YOUR-NAME/reviews
"""

import argparse

from transformers import AutoModel, pipeline

import concept_models  # noqa: F401  (registers the models and the pipeline)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("repo_id")
options = parser.parse_args()

# This uploads the weights, tokenizer, code and model card. The report and exemplars quote texts, and stay here.
AutoModel.from_pretrained(options.folder).push_to_hub(options.repo_id)  # private=False makes a new repository public

explanation = pipeline("concept-classification", model=options.repo_id)("Lovely pasta, but we waited an hour.")
print(
    explanation["label"], [(concept["name"], round(concept["contribution"], 2)) for concept in explanation["concepts"]]
)
