"""Reads the table of related English words, which `make_related.py` makes.

After a heading, each line has a stem, a tab, and its neighbours as `stem:similarity`, with the similarity in percent.
"""

import gzip
from functools import cache
from pathlib import Path

TABLE = Path(__file__).with_name("related-v1.tsv.gz")


@cache
def load() -> dict[str, str]:
    lines = gzip.decompress(TABLE.read_bytes()).decode().splitlines()
    return dict(line.split("\t") for line in lines[1:])


def neighbours(stem: str) -> dict[str, float]:
    """Return the stems of similar meaning, each with its similarity between 0 and 1."""
    pairs = (pair.split(":") for pair in load().get(stem, "").split())
    return {other: int(percent) / 100 for other, percent in pairs}
