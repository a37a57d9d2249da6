"""The `concept-classification` pipeline."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from transformers import Pipeline

from ..errors import InputError
from .batching import pad_inputs
from .explanation import Explainer, Explanation
from .ignoring import as_trained
from .reader import read_texts
from .reading import Reading, clause_numbers
from .tokenizing import words_of_texts

OPTIONS = ("without", "set_concepts", "label", "top_k")
NEEDLESS = ("truncation", "padding", "max_length")  # no text is too long, so these are taken and have no effect


def _text_and_pair(inputs: Any) -> tuple[Any, Any]:
    return (inputs.get("text"), inputs.get("text_pair")) if isinstance(inputs, Mapping) else (inputs, None)


class ConceptClassificationPipeline(Pipeline):
    """Predicts and explains.

    Call it with a text, a `{"text": ..., "text_pair": ...}` dictionary, or a list of either. `without=[3, "long wait"]`
    gives the prediction that the model would make without those concepts, and `set_concepts={"long wait": 2}` the one
    with those activations. `label` explains that label in place of the predicted one.
    `top_k` limits `scores` to the likeliest labels.
    """

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Not isinstance: with trust_remote_code, the class is the copy that was saved beside the model.
        if not hasattr(self.model.config, "concept_names"):
            raise InputError(
                f"{self.model.name_or_path} is not a concept model. Train one with `concept-models train`."
            )
        self.tokenizer: Any = as_trained(self.tokenizer, self.model.config)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(inputs, list):
            return super().__call__(inputs, *args, **kwargs)
        # A list is read in the model's own batches, which hold almost no padding, whatever `batch_size` is.
        options = {name: value for name, value in kwargs.items() if name not in ("batch_size", "num_workers")}
        explain = self._explainer(**self._postprocess_params | self._sanitize_parameters(**options)[2])
        rows = [_text_and_pair(each) for each in inputs]
        explanations: dict[int, Explanation] = {}
        for are_pairs in (False, True):
            chosen = [at for at, (_, pair) in enumerate(rows) if (pair is not None) == are_pairs]
            texts, pairs = ([rows[at][side] for at in chosen] for side in (0, 1))
            readings = read_texts(self.model, self.tokenizer, texts, pairs if are_pairs else None)
            explanations |= dict(zip(chosen, map(explain, readings), strict=True))
        return [explanations[at] for at in range(len(rows))]

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        if unknown := sorted(options.keys() - {*OPTIONS, *NEEDLESS}):
            raise InputError(f"The concept-classification pipeline takes {', '.join(OPTIONS)}, but not {unknown[0]}.")
        return {}, {}, {name: options[name] for name in OPTIONS if name in options}

    def _explainer(self, top_k: int | None = None, **question: Any) -> Callable[[Reading], Explanation]:
        explainer = Explainer(self.model, **question)

        def explain(reading: Reading) -> Explanation:
            explanation = explainer(reading)
            if top_k is not None and "scores" in explanation:
                explanation["scores"] = dict(Counter(explanation["scores"]).most_common(top_k))
            return explanation

        return explain

    def preprocess(self, inputs: str | Mapping[str, str]) -> dict[str, Any]:
        text, pair = _text_and_pair(inputs)
        encoded, words = words_of_texts(self.tokenizer, [text], None if pair is None else [pair])
        return {**pad_inputs(encoded, self.tokenizer.pad_token_id), "words": words[0]}

    def _forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        words = inputs.pop("words")
        output = self.model(**inputs, return_dict=True)
        return {
            "attention": output.concept_attention,
            "logits": output.logits,
            "mask": inputs["attention_mask"],
            "words": words,
        }

    def postprocess(self, outputs: dict[str, Any], **options: Any) -> Explanation:
        attention = outputs["attention"][0][:, outputs["mask"][0].bool()]  # a batch arrives here still padded
        words, logits = outputs["words"], outputs["logits"][0].float().numpy()
        [clauses] = clause_numbers(
            pad_inputs({"input_ids": [words.token_ids]}, None), self.model.config, self.tokenizer
        )
        reading = Reading.from_tokens(words, attention.float().numpy(), logits, clauses)
        return self._explainer(**options)(reading)
