"""Machines that are not like a laptop: shared folders, limits on writing, several GPUs."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from safetensors import SafetensorError
from transformers import TrainingArguments

from concept_models import ConceptTrainingArguments
from concept_models.storage import writing

# In a container of its own, a writer may have any process id, such as that of the process which meets its draft.
WRITER = """
import os, runpy, sys
from pathlib import Path
whole_file = runpy.run_path(sys.argv[1])["whole_file"]
os.getpid = os.getppid
with whole_file(Path(sys.argv[2])) as draft:
    draft.write_text("theirs")
    print(flush=True)
    input()
"""


@pytest.fixture
def other_container(tmp_path):
    """It is in the middle of writing a file, and goes on when it is sent a line."""
    command = [sys.executable, "-c", WRITER, writing.__file__, tmp_path / "theirs.txt"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        yield writer


def test_two_containers_write_to_one_folder(other_container, tmp_path):
    with writing.whole_file(tmp_path / "ours.txt") as draft:
        draft.write_text("ours")
    other_container.communicate(b"\n")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"ours.txt": "ours", "theirs.txt": "theirs"}


def test_the_draft_of_a_killed_writer_is_cleared(other_container, tmp_path):
    other_container.kill()
    other_container.wait()
    assert list(tmp_path.iterdir())
    writing.clear_drafts(tmp_path)
    assert not list(tmp_path.iterdir())


def test_threads_write_to_one_folder(tmp_path):
    def write(number):
        with writing.whole_file(tmp_path / str(number)) as draft:
            draft.write_text("whole")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(200)))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["whole"] * 200


@pytest.mark.parametrize("fault", ["Disk quota exceeded (os error 122)", "File too large (os error 27)"])
def test_a_limit_that_is_met_while_saving_gets_one_line(cli, trained, tmp_path, monkeypatch, fault):
    def refuse(*_, **__):
        raise SafetensorError(f"Error while serializing: I/O error: {fault}")

    monkeypatch.setattr("transformers.modeling_utils.safe_save_file", refuse)
    assert "quota or file-size limit" in cli("edit", trained, "--disable", 0, "--output", tmp_path, status=1)
    assert not list(tmp_path.iterdir())


def test_training_needs_no_writable_hugging_face_home(cli, encoder, data, tmp_path, monkeypatch):
    home = data / "home"  # under a file, so that not even root can write there
    monkeypatch.setattr("huggingface_hub.constants.HF_HOME", str(home))
    monkeypatch.setattr("evaluate.config.HF_METRICS_CACHE", home / "metrics")
    cli("train", data, "--output", tmp_path / "out", "--model", encoder, "--max-steps", 2, "--judge", "none")
    assert "accuracy" in cli("evaluate", tmp_path / "out", data, "--json")


def test_four_gpus_without_torchrun_get_the_batch_that_was_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(TrainingArguments, "n_gpu", 4)
    args = ConceptTrainingArguments(str(tmp_path), per_device_train_batch_size=32, per_device_eval_batch_size=16)
    assert (args.train_batch_size, args.eval_batch_size, args.n_gpu, args.unused_gpus) == (32, 16, 1, 3)
