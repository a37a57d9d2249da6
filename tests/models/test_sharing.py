"""The real Hub client against a loopback server, in other processes."""

import json
import subprocess
import sys
from pathlib import Path

import torch
from hub_server import hub_server
from tiny import PLANTED, save_encoder
from transformers import AutoModel, AutoTokenizer

PUSH = """
import sys, tiny
from concept_models import RobertaForConceptClassification
encoder, roberta, output = sys.argv[1:]
train = tiny.reviews(60).add_item({"text": f"rude service, {tiny.PLANTED}, bland food.", "label": "bad"})
hub = {"push_to_hub": True, "hub_model_id": "team/trainer", "hub_token": "hf_secret"}
trainer = tiny.make_trainer(encoder, output, train, save_steps=4, **hub)
trainer.train()
open(f"{output}/report.html", "w").write(tiny.PLANTED)
trainer.save_model()
trainer.model.push_to_hub("team/model")
flagship = RobertaForConceptClassification.from_pretrained(roberta)
flagship.save_pretrained(f"{output}-roberta", push_to_hub=True, repo_id="team/roberta")
trainer.args.hub_push_training_texts, trainer.args.hub_model_id, trainer.hub_model_id = True, "team/asked", None
trainer.push_to_hub(license="mit")
"""
LOAD = """
import json, sys
sys.modules["concept_models"] = None
from transformers import AutoModel, AutoTokenizer, pipeline
text, logits = "tasty food, slow service.", []
for name in sys.argv[1:]:
    inputs = AutoTokenizer.from_pretrained(name, trust_remote_code=True)(text, return_tensors="pt")
    logits.append(AutoModel.from_pretrained(name, trust_remote_code=True)(**inputs).logits.tolist())
    assert 0 < pipeline("text-classification", model=name, trust_remote_code=True)(text * 30)[0]["score"] <= 1
print(json.dumps(logits))
"""


def python(code, arguments, environment):
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=environment,
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[1],
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_pushed_model_loads_without_the_package_and_holds_no_training_text(encoder, tmp_path):
    output = tmp_path / "out"
    with hub_server(tmp_path / "home") as hub:
        python(PUSH, [encoder, save_encoder(tmp_path / "roberta", "roberta"), output], hub.environment)
        remote = json.loads(python(LOAD, ["team/trainer", "team/model", "team/roberta"], hub.environment))
        offline = json.loads(
            python(LOAD, [output], hub.environment | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")})
        )

    for logits, folder in zip([*remote, *offline], [output, output, f"{output}-roberta", output], strict=True):
        inputs = AutoTokenizer.from_pretrained(folder)("tasty food, slow service.", return_tensors="pt")
        torch.testing.assert_close(torch.tensor(logits), AutoModel.from_pretrained(folder)(**inputs).logits)
    for repo in ("team/trainer", "team/model"):
        assert {"model.safetensors", "tokenizer.json", "modeling_concept.py", "README.md"} <= set(hub.repos[repo])
        assert b"## Concepts" in hub.repos[repo]["README.md"]
    leaks = {(repo, name) for repo, name, content in hub.uploads if PLANTED.encode() in content}
    assert {repo for repo, _ in leaks} == {"team/asked"}
    assert b'license: "mit"' in hub.repos["team/asked"]["README.md"]
    assert not any(name.endswith((".bin", ".pt")) for _, name, _ in hub.uploads)
    assert not any(b"hf_secret" in file.read_bytes() for file in output.rglob("*") if file.is_file())
