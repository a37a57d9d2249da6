"""A model's codebook as a file, which is fit to be shared, and to be edited and given back."""

import zlib

import yaml

from .configuration_concept import ConceptHeadConfig

CODEBOOK_NAME = "codebook.yaml"
_OPENING = "# This model's topics. Edit them, and give the file back with --codebook. Checksum: "


def render_codebook(config: ConceptHeadConfig) -> str:
    in_use = [topic for topic in config.live_topics if topic != config.other_topic]
    entries = [{"name": config.topic_names[topic], "definition": config.topic_definitions[topic]} for topic in in_use]
    body = yaml.safe_dump({"topics": entries}, sort_keys=False, allow_unicode=True, width=float("inf"))
    return f"{_OPENING}{zlib.crc32(body.encode())}\n{body}"


def is_own_codebook(text: str) -> bool:
    """Whether we wrote it and nobody has edited it since, so that a save may replace it."""
    opening, _, body = text.replace("\r\n", "\n").partition("\n")
    return opening == f"{_OPENING}{zlib.crc32(body.encode())}"
