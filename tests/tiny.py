"""Tiny random encoders, and a small task that they can learn."""

import random

import torch
from datasets import Dataset
from tokenizers import Tokenizer
from tokenizers.processors import ByteLevel
from transformers import AutoConfig, AutoModel, AutoTokenizer, BertTokenizer, TokenizersBackend, set_seed

from concept_models import ConceptTrainer, ConceptTrainingArguments, ModelForConceptClassification
from concept_models.concepts.auditing import leading_topics
from concept_models.inference.reader import ModelReader

TOPICS = {
    "food": (["tasty", "fresh"], ["bland", "stale"]),
    "service": (["quick", "kind"], ["slow", "rude"]),
    "room": (["calm", "cosy"], ["loud", "dark"]),
}
PLANTED = "zebra quartz umbrella violin"
WORDS = [*TOPICS, *(word for sides in TOPICS.values() for side in sides for word in side), "the", "was", "and"]
LABELS = ["bad", "good", "mixed"]
CLAUSES = {
    clause: topic
    for topic, sides in TOPICS.items()
    for word in sum(sides, [])
    for clause in (f"{word} {topic}", f"the {topic} was {word}")
}
CODEBOOK = [
    {"name": topic, "definition": f"The {topic}.", "examples": [f"{word} {topic}" for word in sum(sides, [])]}
    for topic, sides in TOPICS.items()
]
ARCHITECTURES = {
    "bert": {},
    "roberta": {"max_position_embeddings": 66},
    "xlm-roberta": {"max_position_embeddings": 66},
    "distilbert": {"hidden_dim": 32},
    "modernbert": {"global_attn_every_n_layers": 2, "local_attention": 8, "cls_token_id": 2, "sep_token_id": 3},
    "gpt2": {"n_inner": 32},
    "llama": {"num_key_value_heads": 1},
}
DECODERS = ("gpt2", "llama")


def as_decoders_have_it(tokenizer):
    """The same vocabulary, with no padding and no token added to a text."""
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.post_processor = ByteLevel()
    return TokenizersBackend(tokenizer_object=backend, bos_token="[CLS]", eos_token="[SEP]", unk_token="[UNK]")


def save_encoder(folder, model_type="bert", tokenizer=None):
    tokens = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", ".", ",", "##s", *WORDS, *PLANTED.split()]
    tokenizer = tokenizer or BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32}
    special = {
        "pad_token_id": None if model_type in DECODERS else tokenizer.pad_token_id,
        "bos_token_id": tokenizer.cls_token_id,
        "eos_token_id": tokenizer.sep_token_id,
    }
    settings = {"max_position_embeddings": 66, **sizes, **special, **ARCHITECTURES[model_type]}
    torch.manual_seed(0)
    encoder = AutoModel.from_config(AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **settings))
    with torch.no_grad():
        encoder.get_input_embeddings().weight.mul_(5)  # so that words stand out from their positions
    encoder.save_pretrained(folder)
    (as_decoders_have_it(tokenizer) if model_type in DECODERS else tokenizer).save_pretrained(folder)
    return str(folder)


def reviews(count, seed=0):
    """Two clauses each. `stars` counts the good ones, and `faults` lists the topics of the bad ones."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        clauses, faults = [], []
        for topic in rng.sample(list(TOPICS), 2):
            bad = rng.random() < 0.5
            word = rng.choice(TOPICS[topic][bad])
            clauses.append(rng.choice([f"{word} {topic}", f"the {topic} was {word}"]))
            faults += [topic] * bad
        label = ["good", "mixed", "bad"][len(faults)]
        rows.append({"text": ", ".join(clauses) + ".", "label": label, "stars": 2.5 - len(faults), "faults": faults})
    return Dataset.from_list(rows)


def varied(count, seed):
    """The same reviews, with a number in each clause so that none comes twice. No number is in the vocabulary."""

    def vary(row, at):
        return {"text": ", ".join(f"{seed}0{at} {clause}" for clause in row["text"].split(", "))}

    return reviews(count, seed).map(vary, with_indices=True)


def wordy(count, seed):
    """The same reviews, with idle words in most clauses, so that a judge has many different ones to read."""
    rng = random.Random(seed)

    def pad(row):
        clauses = row["text"].rstrip(".").split(", ")
        idle = (rng.sample([*PLANTED.split(), "the", "was"], rng.randint(0, 2)) for _ in clauses)
        return {
            "text": ", ".join(" ".join([clause, *words]) for clause, words in zip(clauses, idle, strict=True)) + "."
        }

    return Dataset.from_list([row | pad(row) for row in reviews(count, seed)])


def leading(model, texts):
    """The name of each text's most active topic."""
    return leading_topics(ModelReader(model), model.find_tokenizer(), list(texts))


def make_trainer(encoder, output, train=None, config=None, trainer=None, model=None, **arguments):
    set_seed(0)
    model = model or ModelForConceptClassification.from_backbone(encoder, **{"num_concepts": 6, **(config or {})})
    defaults = {"num_train_epochs": 2, "per_device_train_batch_size": 16, "disable_tqdm": True, "enhancement_steps": 15}
    options = {
        "eval_dataset": reviews(40, 1),
        "processing_class": AutoTokenizer.from_pretrained(encoder),
        **(trainer or {}),
    }
    args = ConceptTrainingArguments(str(output), **{**defaults, **arguments})
    return ConceptTrainer(model, args, train_dataset=reviews(160) if train is None else train, **options)


def assert_same_weights(first, second, tolerance=0.0):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=tolerance)
