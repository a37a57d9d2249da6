import gc

import pytest
import torch
from hypothesis import settings
from scripted_server import ScriptedServer
from tiny import make_trainer, reviews, save_encoder
from transformers import AutoModel, AutoTokenizer

from concept_models import OpenAIJudge
from concept_models_cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # tiny models lose more to thread hand-offs than they gain


def pytest_runtest_setup():
    """Trainer collects garbage at every run, which would search all that earlier tests imported and left."""
    gc.collect(1)
    gc.freeze()


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """For what the package keeps between runs. Downloaded models stay where they are."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HOME", str(tmp_path_factory.getbasetemp() / "home"))


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def tokenizer(encoder):
    return AutoTokenizer.from_pretrained(encoder)


@pytest.fixture(scope="session")
def trained(encoder, tmp_path_factory):
    """The folder of a trained tiny model. Tests leave it as it is."""
    trainer = make_trainer(encoder, tmp_path_factory.mktemp("trained"), num_train_epochs=8, save_strategy="no")
    trainer.train()
    trainer.save_model()
    return trainer.args.output_dir


@pytest.fixture
def model(trained):
    return AutoModel.from_pretrained(trained)


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def judge(server, tmp_path):
    """Makes judges that share one server and one cache, as successive runs would."""

    def make(model="scripted", **options):
        return OpenAIJudge(model, **{"base_url": server.url, "cache_dir": tmp_path / "answers", **options})

    return make


@pytest.fixture
def cli(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        result = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert result == status, captured.err
        return captured.out if status == 0 else captured.err.splitlines()[-1]

    return run


@pytest.fixture
def data(tmp_path):
    reviews(200).select_columns(["text", "label"]).to_csv(tmp_path / "reviews.csv")
    return tmp_path / "reviews.csv"
