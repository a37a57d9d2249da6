import json

import numpy as np
import pytest
from tiny import make_trainer, reviews, varied
from transformers import AutoModel

from concept_models import ConceptTrainer, ConceptTrainingArguments, edit_concepts
from concept_models.concepts.phrases import find_phrases, is_debris
from concept_models.inference.clause_table import ClauseTable, find_clauses
from concept_models.inference.reader import read_texts
from concept_models.judging.protocol import Naming
from concept_models.judging.quizzes import Quiz, make_quizzes, take_quizzes
from concept_models.metrics.names import name_scores, names_alone


class LiteralJudge:
    """A name describes a clause that holds all of its words. It proposes a false name before every true one."""

    description = "literal"

    def __init__(self):
        self.read = []

    def propose_names(self, concepts, task):
        return [["zebra", "39", *concept.phrases] if concept.phrases else None for concept in concepts]

    def verdicts(self, items, task):
        self.read.append({text for _, text in items})
        return [float(all(word in text for word in name.split())) for name, text in items]

    def same_meaning(self, pairs, task):
        return [False] * len(pairs)

    def name_concepts(self, concepts, task):
        return [Naming(None)] * len(concepts)


@pytest.fixture(scope="module")
def named(encoder, tmp_path_factory):
    data = {"eval_dataset": varied(120, 1)}
    trainer = make_trainer(
        encoder, tmp_path_factory.mktemp("named"), varied(300, 0), trainer=data, num_train_epochs=5, ignore=r"\d+"
    )
    trainer.train()
    trainer.enhance(judge := LiteralJudge())
    trainer.save_model()
    return trainer, judge


@pytest.mark.parametrize("name", ["39, 36", "ap, p", "et al", "<br>", "a1b2c3d", "##ing", "n't", "http://a.org", "的"])
def test_debris(name):
    assert is_debris(name)


@pytest.mark.parametrize(
    "name", ["slow service", "5 stars", "e-mail", "didn't like", "服务慢", "медленно", "अच्छा खाना"]
)
def test_not_debris(name):
    assert not is_debris(name)


def test_phrases_leave_out_markup_numbers_and_what_only_one_text_says(model, tokenizer):
    texts = [f"<b>loud</b> room #39; v{n}.2 dark room, quot;stale food www.rude.com" for n in range(3)] + ["cosy zebra"]
    readings = dict(enumerate(read_texts(model, tokenizer, texts)))
    found = find_phrases(find_clauses(model, tokenizer, readings), readings)
    phrases = {phrase for own in found.values() for phrase in own}
    assert "dark room" in phrases and set(" ".join(phrases).split()) <= {"dark", "room", "food"}


def test_a_score_goes_by_the_order_of_the_verdicts_and_not_by_their_size():
    class Shy(LiteralJudge):
        def verdicts(self, items, task):
            return [verdict / 100 for verdict in super().verdicts(items, task)]

    quiz = Quiz(("slow a", "slow b", "slow c", "d", "e"), ("slow f", "g", "h", "i", "j"))
    attempts = [("slow", quiz), ("", quiz), ("g", quiz), ("slow", Quiz(("slow",), ("g",)))]
    telling, true_of_all, false, too_few = scores = take_quizzes(LiteralJudge(), attempts, "")
    assert telling == pytest.approx(0.80, abs=0.01)  # 12 of 25 pairs are in order, 2 are not, and 11 are tied
    assert false < true_of_all < 0.3 and too_few is None
    assert take_quizzes(Shy(), attempts, "") == scores


def test_a_quiz_is_balanced_and_holds_near_misses(named):
    model, tokenizer = named[0].model, named[0].processing_class
    table = find_clauses(model, tokenizer, dict(enumerate(read_texts(model, tokenizer, varied(200, 2)["text"][:]))))
    holder = dict(zip(table.texts(range(len(table.clauses))), table.holders, strict=True))
    concept, sides = int(np.bincount(table.holders).argmax()), model.config.concept_sides
    quiz = make_quizzes(model, table, [concept])[concept]
    assert {holder[text] for text in quiz.holding} == {concept} and len(quiz.holding) == len(set(quiz.lacking)) == 24
    assert concept not in map(holder.get, quiz.lacking)
    assert {sides[holder[text]] == sides[concept] for text in quiz.lacking[:12]} == {True, False}


def test_the_name_that_tests_best_is_kept_and_scored_on_unseen_clauses(named):
    trainer, judge = named
    config = trainer.model.config
    names = [config.concept_names[concept] for concept in config.live_concepts]
    largest = max(config.live_concepts, key=config.concept_importances.__getitem__)
    assert "39" not in names and config.concept_names[largest] != "zebra"
    assert len({frozenset(name.split()) for name in names}) == len(names)
    assert max(filter(None, config.concept_name_scores)) > 0.7
    *choosing, scoring = judge.read
    assert scoring and not scoring & set().union(*choosing)


def test_controls_fall_below_the_real_names(named):
    model, tokenizer, rows = named[0].model, named[0].processing_class, varied(200, 3)
    readings = dict(enumerate(read_texts(model, tokenizer, rows["text"][:])))
    scores = name_scores(model, find_clauses(model, tokenizer, readings), LiteralJudge(), "")
    assert scores["name_score"] > scores["name_score_control"] + 0.2
    labels = [model.config.label2id[label] for label in rows["label"]]
    nonsense = edit_concepts(model, rename={c: "zebra" + "s" * c for c in model.config.live_concepts})
    telling = edit_concepts(
        model,
        rename=dict(zip(model.config.live_concepts, ["loud", "dark", "slow", "rude", "bland", "stale"], strict=False)),
    )
    real, control = (names_alone(each, readings, labels, LiteralJudge(), "") for each in (telling, nonsense))
    assert control["names_alone_gain"] <= 0 < 0.2 < real["names_alone_gain"]


def test_a_doubtful_name_is_marked_everywhere_and_a_new_one_is_scored(named, cli, tmp_path, monkeypatch):
    source, data = named[0].args.output_dir, tmp_path / "data.csv"
    varied(200, 4).select_columns(["text", "label"]).to_csv(data)
    top = json.loads(cli("explain", source, "loud room", "--json"))["concepts"][0]["id"]
    cli("edit", source, "--output", tmp_path / "plain", "--rename", f"{top}=violin")
    assert AutoModel.from_pretrained(tmp_path / "plain").config.concept_name_scores[top] is None
    monkeypatch.setattr("concept_models.workflows.options.JudgeOptions.make", lambda _: LiteralJudge())
    printed = cli("edit", source, "--output", (out := tmp_path / "out"), "--rename", f"{top}=violin", "--data", data)
    concept = json.loads(cli("explain", out, "loud room", "--json"))["concepts"][0]
    assert (concept["name_score"], concept["doubtful"], concept["present"]) == (0.255, True, True)  # as by a coin
    pages = [(out / name).read_text() for name in ("README.md", "report.html")]
    assert all("violin (doubtful)" in shown for shown in (printed, cli("explain", out, "loud room"), *pages))


def test_further_training_outdates_the_scores(named, tokenizer, tmp_path):
    model = AutoModel.from_pretrained(named[0].args.output_dir)
    args = ConceptTrainingArguments(str(tmp_path), max_steps=1, disable_tqdm=True)
    ConceptTrainer(model, args, train_dataset=reviews(32), processing_class=tokenizer).train()
    assert set(model.config.concept_name_scores) == {None}


def test_phrases_do_not_break_off_or_rest_on_a_passing_proper_noun(model, tokenizer):
    texts = [f"the room{'s' * n} was loud with the stale food. It was dark and slow, the room isn't" for n in range(40)]
    texts += ["it was the loud Zebra.", "this was the dark Zebra."]
    readings = dict(enumerate(read_texts(model, tokenizer, texts)))
    clauses = find_clauses(model, tokenizer, readings).clauses
    [found] = find_phrases(ClauseTable(clauses, np.ones((len(clauses), 1))), readings).values()
    assert "food" in found and not {phrase.split()[-1] for phrase in found} & {"dark", "zebra", "isn't"}
