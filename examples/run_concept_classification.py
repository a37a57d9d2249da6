"""Train a concept classifier with `ConceptTrainer`, in the style of transformers' own example scripts.

python examples/run_concept_classification.py --train_file train.csv --validation_file validation.csv \
    --model_name_or_path sentence-transformers/all-MiniLM-L6-v2 --output_dir reviews

The files need the columns `text` and `label`, or `--text_column` and `--label_column`.
"""

from dataclasses import dataclass, field

from datasets import load_dataset
from transformers import AutoTokenizer, HfArgumentParser, set_seed

from concept_models import ConceptTrainer, ConceptTrainingArguments, ModelForConceptClassification


@dataclass
class ScriptArguments:
    train_file: str = field(metadata={"help": "A CSV file of labelled texts."})
    validation_file: str = field(metadata={"help": "A CSV file with the same columns."})
    model_name_or_path: str = field(
        default="sentence-transformers/all-distilroberta-v1", metadata={"help": "A pretrained encoder."}
    )
    num_concepts: int | None = field(default=None, metadata={"help": "By default, chosen from the data."})
    enhance: bool = field(default=False, metadata={"help": "With the paper's recipe, let a judge name them."})


def main() -> None:
    script_args, training_args = HfArgumentParser(
        (ScriptArguments, ConceptTrainingArguments)
    ).parse_args_into_dataclasses()
    set_seed(training_args.seed)
    files = {"train": script_args.train_file, "validation": script_args.validation_file}
    dataset = load_dataset("csv", data_files=files, keep_default_na=False)

    # The trainer tokenizes, and gives the model the labels' names.
    trainer = ConceptTrainer(
        model=ModelForConceptClassification.from_backbone(
            script_args.model_name_or_path, num_concepts=script_args.num_concepts
        ),
        args=training_args,
        train_dataset=dataset["train"],
        eval_dataset=dataset["validation"],
        processing_class=AutoTokenizer.from_pretrained(script_args.model_name_or_path),
    )
    trainer.train(resume_from_checkpoint=training_args.resume_from_checkpoint)
    if script_args.enhance:
        trainer.enhance()
    trainer.log_metrics("eval", trainer.evaluate())
    trainer.save_model()  # which also uploads, with --push_to_hub

    config = trainer.model.config
    for concept in config.live_concepts:
        print(f"{concept:3}  {config.concept_names[concept]}: {', '.join(config.concept_words[concept])}")


if __name__ == "__main__":
    main()
