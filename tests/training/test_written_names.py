"""What becomes of the names that a judge writes, and what its verdicts teach shared topics."""

import json

import pytest
import torch
from tiny import TOPICS, assert_same_weights, make_trainer, varied
from transformers import AutoModel

from concept_models import ConceptTrainer, ConceptTrainingArguments, edit_concepts, grow_concepts
from concept_models.inference.clause_table import find_clauses
from concept_models.inference.reader import read_texts
from concept_models.judging.protocol import Naming
from concept_models.training.enhancement import rounds


def subject_of(clauses):
    return max(TOPICS, key=lambda subject: sum(subject in clause for clause in clauses))


class Writer:
    """Heads a topic with its commonest subject, and gives each side its first marked word. It reads literally."""

    description = "writer"

    def __init__(self, headings=lambda topic: subject_of(topic.clauses), remark=None):
        self.headings, self.remark, self.shown = headings, remark, []

    def write_names(self, concepts, task):
        self.shown.append(concepts)
        return [Naming(self.headings(each), tuple(map(self._remark, each.sides))) for each in concepts]

    def _remark(self, side):
        return self.remark or " or ".join(word for word in side.words[:2] if word not in TOPICS)

    def propose_names(self, concepts, task):
        return [list(concept.phrases) for concept in concepts]

    def verdicts(self, items, task):
        return [float(any(word in text for word in name.split(" or "))) for name, text in items]

    def same_meaning(self, pairs, task):
        return [False] * len(pairs)


class BlindWriter(Writer):
    """Its reader tells no clause from another."""

    def verdicts(self, items, task):
        return [0.0] * len(items)


@pytest.fixture(scope="module")
def source(encoder, tmp_path_factory):
    """A model with one topic for each subject, more or less."""
    settings = {"num_concepts": None, "num_topics": 3}
    folder = tmp_path_factory.mktemp("topics")
    trainer = make_trainer(encoder, folder, varied(300, 0), settings, num_train_epochs=5, ignore=r"\d+")
    trainer.train()
    trainer.save_model()
    return folder


@pytest.fixture
def fresh(source, tokenizer, tmp_path):
    def make(**settings):
        args = ConceptTrainingArguments(str(tmp_path), disable_tqdm=True, **{"enhancement_steps": 15, **settings})
        data = {"train_dataset": varied(300, 0), "eval_dataset": varied(80, 1), "processing_class": tokenizer}
        return ConceptTrainer(AutoModel.from_pretrained(source), args, **data)

    return make


def topic_names(config):
    return [config.topic_names[topic] for topic in config.live_topics if topic != config.other_topic]


def test_headings_and_remarks_name_the_concepts_and_are_saved(fresh, cli, tmp_path):
    trainer = fresh()
    trainer.enhance(Writer())
    trainer.save_model(tmp_path / "named")
    config = AutoModel.from_pretrained(tmp_path / "named").config
    assert set(topic_names(config)) & set(TOPICS)
    concept, remark = next(iter(config.concept_remarks.items()))
    heading = config.topic_names[config.concept_topics[int(concept)]]
    assert config.concept_names[int(concept)] == f"{heading}: {remark}"
    assert f"{remark} ({config.side_of(int(concept))})" in (tmp_path / "named" / "README.md").read_text()
    explained = json.loads(cli("explain", tmp_path / "named", f"{remark.split()[0]} {heading}", "--json"))
    assert f"{heading}: {remark}" in [each["name"] for each in explained["concepts"]]


def test_a_remark_outlives_a_rename_but_not_a_change_of_its_clauses(fresh, tokenizer):
    trainer = fresh()
    trainer.enhance(Writer())
    model, config = trainer.model, trainer.model.config
    first, second, *_ = map(int, config.concept_remarks)
    renamed = edit_concepts(model, rename={f"topic:{config.concept_topics[first]}": "mine"}).config
    assert renamed.concept_names[first] == f"mine: {config.remark_of(first)}"
    merged = edit_concepts(model, merge=[[first, second]]).config
    assert merged.concept_names[first].endswith(f": {config.side_of(first)}")
    split = grow_concepts(model, tokenizer, varied(100, 2), split=[first]).config
    assert split.remark_of(first) is None and split.remark_of(second) == config.remark_of(second)
    trainer.args.max_steps = 1
    trainer.train()
    assert config.concept_remarks is None


def test_a_false_heading_gives_way_to_a_phrase_and_an_empty_remark_to_the_label(fresh):
    trainer = fresh()
    others = lambda topic: " or ".join(sorted(TOPICS.keys() - {subject_of(topic.clauses)}))  # noqa: E731
    trainer.enhance(Writer(others, remark="zebra"))
    assert not any(" or " in name for name in topic_names(trainer.model.config))
    assert trainer.model.config.concept_remarks is None


def test_twins_are_asked_about_again_each_beside_the_other(fresh):
    trainer = fresh()
    trainer.enhance(judge := Writer(lambda topic: subject_of(topic.clauses) if topic.taken_names else "zebra"))
    first, again = judge.shown
    assert {subject_of(topic.clauses) for topic in first} <= set(topic_names(trainer.model.config))
    assert len(again) == 3 and all(each.taken_names == ("zebra",) for each in again)
    assert all(any(set(other.clauses) <= set(each.other_clauses) for other in first) for each in again)


def test_a_vague_name_does_not_join_topics_that_a_phrase_tells_apart(fresh):
    trainer = fresh(enhancement_rounds=0, max_accuracy_drop=1)
    trainer.enhance(Writer(lambda _: "zebra"))
    assert len(set(topic_names(trainer.model.config))) > 1


@pytest.mark.parametrize(("later_score", "topics"), [(0.9, 1), (0.5, 3)])
def test_topics_that_can_only_be_called_the_same_are_joined_unless_that_costs(fresh, monkeypatch, later_score, topics):
    trainer, scores = fresh(enhancement_rounds=0), iter([0.9, later_score])
    monkeypatch.setattr(rounds.Enhancement, "_score", lambda _: next(scores))
    trainer.enhance(BlindWriter(lambda _: "zebra"))
    names = topic_names(trainer.model.config)
    assert len(set(names)) == len(names) == topics and "zebra" in names
    if topics == 3:
        assert_same_weights(trainer.model, fresh().model)


def test_a_resumed_call_has_the_joins_and_the_remarks_without_writing_again(fresh, monkeypatch):
    def alike(topic):
        return "food" if subject_of(topic.clauses) == "food" else "zebra"

    whole, resumed = fresh(max_accuracy_drop=1), fresh(max_accuracy_drop=1)
    whole.enhance(BlindWriter(alike))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(rounds, "train_to_targets", lambda *_: 1 / 0)
        fresh(max_accuracy_drop=1).enhance(BlindWriter(alike))
    resumed.enhance(judge := BlindWriter(alike))
    assert not judge.shown and len(topic_names(whole.model.config)) < 3
    assert_same_weights(resumed.model, whole.model)
    assert resumed.model.config.concept_names == whole.model.config.concept_names


def test_a_good_name_claims_the_strays_that_it_describes(fresh, tokenizer):
    def strays_and_intruders(trainer):
        model = trainer.model
        readings = dict(enumerate(read_texts(model, trainer.processing_class, varied(100, 3)["text"][:])))
        table = find_clauses(model, tokenizer, readings).by_topic(model.config)
        is_held, is_food = table.holders == lead, [("food" in clause.text) for clause in table.clauses]
        return int((~is_held & is_food).sum()), int((is_held > is_food).sum())

    def turned_away(**settings):
        """The topic of food has lost some of its clauses."""
        trainer = fresh(enhancement_steps=60, max_accuracy_drop=1, head_learning_rate=0.01, **settings)
        head, own = trainer.model.topics, trainer.model.config.concept_prototypes[lead]
        with torch.no_grad():
            head.prototypes[own] = torch.lerp(head.prototypes[own], stale, 0.5)
            head.thresholds[own] = 0.6
        return trainer

    model = fresh().model
    inputs = model.encoder_inputs(**tokenizer(["stale food"], return_tensors="pt"))
    with torch.no_grad():
        states = model.read(inputs)[0, 1]
    stale = model.topics.parts(states).topics
    lead = model.config.live_topics[model.config.concept_topics[int(model.attend(states).argmax())]][0]
    taught, untaught = turned_away(), turned_away(comprehensibility_weight=0)
    before, _ = strays_and_intruders(taught)
    for trainer in (taught, untaught):
        trainer.enhance(Writer())
    strays, intruders = strays_and_intruders(taught)
    assert strays < before / 2 and strays < strays_and_intruders(untaught)[0] and intruders <= 2
