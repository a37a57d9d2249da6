"""The judge against `transformers serve`. The model is far too small to answer well, so only the handling is tested."""

import socket
import subprocess
import sys
import time

import pytest

from concept_models.judging.openai_judge import OpenAIJudge
from concept_models.judging.prompts import Prompt
from concept_models.judging.protocol import ConceptEvidence, Exemplar, Naming, Span

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASK = "Rate a restaurant review."
TEXT = "Slow waiters, good soup."


@pytest.fixture
def base_url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    log = tmp_path / "server.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + 600  # the first run downloads the model
            while not is_listening(port):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.slow
def test_a_real_server_takes_the_first_request_and_its_answer_is_read(base_url, tmp_path, monkeypatch):
    concept = ConceptEvidence((Exemplar(TEXT, (Span(0, 4, 1.0),)),), ("slow waiters",), (("slow", 1.0),))

    def play(max_requests):
        options = {"api_key": "unused", "cache_dir": tmp_path / "cache", "timeout": 600}
        return OpenAIJudge(MODEL, base_url=base_url, max_requests=max_requests, **options).name_concepts(
            [concept], TASK
        )

    # So small a model needs the form of the answer in front of it, and no more, to keep to it.
    question = 'Repeat this exactly, and say nothing else: {"meaningful": true, "name": "slow waiters"}'
    monkeypatch.setattr(Prompt, "instructions", "You repeat JSON.")
    monkeypatch.setattr(Prompt, "message", lambda *_: question)
    assert play(max_requests=1) == play(max_requests=0) == [Naming("slow waiters")]
