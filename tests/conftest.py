import pytest
import torch
from hypothesis import settings
from tiny import make_trainer, save_encoder
from transformers import AutoModel, AutoTokenizer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # tiny models lose more to thread hand-offs than they gain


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
