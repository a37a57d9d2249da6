"""The benchmarks' data script, on made-up files in the layout of each public source."""

import gzip
import io
import json
import tarfile
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from datasets import Dataset
from PIL import Image


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_tar(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))


@pytest.fixture
def build(tmp_path, monkeypatch):
    """From a set's name, and a function that fills its checkout, to its three splits."""
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    import build_data

    def run(name, fill):
        checkout = tmp_path / build_data.SOURCES[name].repository
        checkout.mkdir(parents=True)
        fill(checkout)
        build_data.build(name, tmp_path, tmp_path / "data")
        files = (tmp_path / "data" / name / f"{split}.parquet" for split in ("train", "validation", "test"))
        return [Dataset.from_parquet(str(file), cache_dir=tmp_path / "cache") for file in files]

    return run


def labelled(rows):
    return {row["text"]: rows.features["label"].int2str(row["label"]) for row in rows}


def test_cebab_keeps_edits_and_drops_what_the_test_split_has(build):
    def review(text, stars):
        aspects = {f"{aspect}_aspect_majority": "" for aspect in ("food", "ambiance", "service")}
        edit = {"original_id": "000001", "is_original": False, "edit_type": "noise"}
        return {"description": text, "review_majority": stars, "noise_aspect_majority": "Negative", **aspects, **edit}

    def fill(folder):
        train = [review("Loud.", "2"), review("Loud.", "2"), review("so  SO", "3"), review("Odd.", "no majority")]
        with zipfile.ZipFile(folder / "CEBaB-v1.1.zip", "w") as archive:
            for name, rows in {
                "train_inclusive": train,
                "dev": [review("A.", "1")],
                "test": [review("So so!", "3")],
            }.items():
                archive.writestr(f"CEBaB-v1.1/{name}.json", json.dumps(rows))

    train, _, test = build("cebab", fill)
    assert train["text"][:] == ["Loud.", "Loud."] and labelled(test) == {"So so!": "3 stars"}
    assert (train[0]["noise"], train[0]["food"], train[0]["original_id"]) == ("negative", None, "000001")


def test_agnews(build):
    def fill(folder):
        write(folder / "data/ag_news_csv/train.csv", "".join(f'"2","Cup {n}","Won, again"\n' for n in range(50)))
        write(folder / "data/ag_news_csv/test.csv", '"4","NA","Chips"\n')

    train, validation, test = build("agnews", fill)
    assert (len(train), len(validation)) == (46, 4) and labelled(test) == {"NA Chips": "Sci/Tech"}


def test_imdb(build):
    def fill(folder):
        for part in ("train", "valid", "test"):
            for side in ("pos", "neg", "unsup"):
                write(folder / f"data/aclImdb/{part}/{side}/1_7.txt", f"{part} {side}")

    assert labelled(build("imdb", fill)[1]) == {"valid pos": "positive", "valid neg": "negative"}


def test_movie_rationales(build):
    def fill(folder):
        for side, number in (("pos", "003"), ("neg", "003"), ("neg", "712"), ("pos", "850"), ("pos", "900")):
            tag = side.upper()
            write(
                folder / f"movies/withRats_{side}/{side}R_{number}.txt",
                f"{side}{number} is <{tag}> so long </{tag}> .\n",
            )

    *_, test = build("movie_rationales", fill)
    assert labelled(test) == {"pos850 is so long .": "positive"} and test[0]["rationale_spans"] == [[10, 17]]


def test_scicite(build):
    def fill(folder):
        for name in ("train", "dev", "test"):
            lines = (json.dumps({"text": f"{name} {label}", "label": label}) for label in ("result", "method"))
            write(folder / f"data/text_classification/sci-cite/{name}.txt", "\n".join(lines))

    assert labelled(build("scicite", fill)[1]) == {"dev result": "result", "dev method": "method"}


def test_beer_is_balanced_and_leaves_out_middling_marks(build):
    def fill(folder):
        marks = [0.2] * 10 + [0.5] * 5 + [0.9] * 30
        lines = "".join(f"0.5 0.5 0.5 0.5 {mark}\t{mark} number {n}\n" for n, mark in enumerate(marks))
        write(folder / "data/beer_reviews/reviews.aspect0.heldout.txt.gz", gzip.compress(lines.encode()))

    rows = [(text[:3], label) for split in build("beer", fill) for text, label in labelled(split).items()]
    assert sorted(rows) == [("0.2", "negative")] * 10 + [("0.9", "positive")] * 10


def test_hotel_splits_share_no_hotel(build):
    def fill(folder):
        for hotel in range(3):
            reviews = [(1, "", 4), (5, "", 4), (3, "", 4), (4, "showReview(1)", 4), (2, "", -1)]
            blocks = (
                f"<Author>a\n<Content>hotel{hotel} {stars} {'word ' * 12}{tail}\n<Overall>{stars}\n<Rooms>{rooms}\n\n"
                for stars, tail, rooms in reviews
            )
            write(folder / f"Data/Texts/hotel_{hotel}_parsed.txt", "".join(blocks))

    for hotel, split in zip((2, 1, 0), build("hotel", fill), strict=True):
        found = {text[:8]: label for text, label in labelled(split).items()}
        assert found == {f"hotel{hotel} 1": "negative", f"hotel{hotel} 5": "positive"}


def test_mlqe_pe_drops_the_tags_of_gaps(build):
    def fill(folder):
        for name in ("train", "dev", "test"):
            for pair in ("ro-en", "et-en", "en-de"):
                scores = pd.DataFrame({"original": ["x"], "z_mean": [0.25]}).to_csv(sep="\t")
                write_tar(folder / f"data/direct-assessments/{name}/{pair}-{name}.tar.gz", {"a/scores.tsv": scores})
                files = {"src": f"{pair} {name}", "mt": "a b", "source_tags": "OK BAD", "tags": "OK BAD OK OK BAD"}
                files = {f"a/{name}.{suffix}": f"{line}\n" for suffix, line in files.items()}
                write_tar(folder / f"data/post-editing/{name}/{pair}-{name}.tar.gz", files)

    expected = {
        "source": "ro-en dev",
        "translation": "a b",
        "source_tags": [0, 1],
        "target_tags": [1, 0],
        "score": 0.25,
    }
    assert build("mlqe_pe", fill)[1][0] == expected


def test_cifar100(build):
    def fill(folder):
        for part in ("train", "test"):
            for shade, label in enumerate(["apple", "bear"]):
                (folder / part / label).mkdir(parents=True)
                for number in range(13):
                    Image.new("L", (2, 2), shade).save(folder / part / label / f"{number}.png")

    train, validation, test = build("cifar100", fill)
    assert (len(train), len(validation), len(test)) == (6, 20, 26)
    assert all(row["image"].getpixel((0, 0)) == row["label"] for row in test)


def test_airline_names_jetblue_and_hides_peoples_handles(build):
    def fill(folder):
        columns = {"airline_sentiment": "negative", "negativereason": "Late Flight", "airline": "Delta"}
        texts = [f"@JetBlue tell @jo_{number} of delay {number}" for number in range(11)]
        pd.DataFrame({"text": texts, "tweet_created": "2015-02-20", **columns}).to_csv(folder / "Tweets.csv")

    train, validation, test = build("airline", fill)
    assert (len(train), len(validation), len(test)) == (6, 2, 3)
    assert (test[0]["airline"], test[0]["label"], test[0]["reason"]) == ("JetBlue", "negative", "Late Flight")
    assert test[0]["text"].startswith("@JetBlue tell @user of")


def test_hwu_takes_its_first_fold(build):
    def fill(folder):
        for fold, part, count in ((1, "trainset", 10), (1, "testset/csv", 1), (2, "testset/csv", 1)):
            rows = "".join(f'alarm;set;"wake me {fold} {part} {number}"\n' for number in range(count))
            file = folder / f"CrossValidation/auto/2018/CrossValidation/KFold_{fold}/{part}/alarm_set.csv"
            write(file, f"scenario;intent;answer_from_anno\n{rows}")

    train, validation, test = build("hwu", fill)
    assert (len(train), len(validation)) == (9, 1)
    assert test.to_list() == [{"text": "wake me 1 testset/csv 0", "label": "alarm_set", "scenario": "alarm"}]


def test_tweets_es(build):
    def fill(folder):
        for name in ("train", "val", "test"):
            write(folder / f"data/sentiment/spanish/{name}_text.txt", f"qué bien {name}\n")
            write(folder / f"data/sentiment/spanish/{name}_labels.txt", "2\n")

    assert build("tweets_es", fill)[1].to_list() == [{"text": "qué bien val", "label": "positive"}]
