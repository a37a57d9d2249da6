"""What earlier releases saved still opens, with the same results. Add a folder for a new format; never change one."""

import json
import shutil
from pathlib import Path

import pytest

from concept_models.models.configuration_concept import FORMAT_VERSION as MODEL_VERSION
from concept_models.scaffolding.learned import FORMAT_VERSION as EXPLAINER_VERSION

HERE = Path(__file__).parent
KINDS = {"model": (MODEL_VERSION, "config.json"), "explainer": (EXPLAINER_VERSION, "explainer.json")}


def assert_holds(actual, expected):
    """Later releases may add fields."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(actual[name], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_holds(*pair)
    else:
        assert actual == (pytest.approx(expected, abs=1e-4) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("name", [f"{kind}-{n + 1}" for kind, (latest, _) in KINDS.items() for n in range(latest)])
def test_every_version_explains_as_it_did(cli, name):
    expected = json.loads((HERE / name / "expected.json").read_text())
    assert_holds(json.loads(cli("explain", HERE / name, expected["text"], "--json")), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_a_later_version_is_refused(cli, tmp_path, kind):
    latest, file = KINDS[kind]
    folder = shutil.copytree(HERE / f"{kind}-{latest}", tmp_path / kind)
    text = (folder / file).read_text()
    (folder / file).write_text(text.replace(f'format_version": {latest}', f'format_version": {latest + 1}'))
    assert "Upgrade concept-models" in cli("explain", folder, "loud room", status=1)
