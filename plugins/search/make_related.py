"""Makes the table of related words. Run it with the extra `semantic` installed; it takes about a minute.

Each English word in the model's vocabulary is embedded alone, and so is each in `computing_words.txt`, as that
vocabulary lacks even "delete". Words with one stem share the mean of their vectors, and the table gives each stem its
nearest others.
"""

import gzip
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from mcp_footbridge_search.encoder import Encoder, Vectors, normalised
from mcp_footbridge_search.related import TABLE
from mcp_footbridge_search.words import terms

MODEL = "Xenova/all-MiniLM-L6-v2"
HEADING = f"# Made by make_related.py from {MODEL} (sentence-transformers/all-MiniLM-L6-v2, Apache-2.0)."
NEIGHBOURS, MIN_SIMILARITY = 16, 0.4
BATCH = 256


def table(words: list[str], vectors: Vectors) -> bytes:
    rows = defaultdict(list)
    for row, word in enumerate(words):
        for stem in terms(word):
            rows[stem].append(row)
    stems = sorted(rows)
    centred = vectors - vectors.mean(axis=0)  # All lone words look somewhat alike to a model of sentences.
    meanings = normalised(np.stack([centred[rows[stem]].mean(axis=0) for stem in stems]))
    lines = [HEADING]
    for start in range(0, len(stems), BATCH):
        for own, similarities in enumerate(meanings[start : start + BATCH] @ meanings.T, start):
            similarities[own] = 0
            near = np.flatnonzero(similarities >= MIN_SIMILARITY)
            nearest = near[np.argsort(-similarities[near], kind="stable")][:NEIGHBOURS]
            pairs = [f"{stems[other]}:{similarities[other] * 100:.0f}" for other in nearest]
            lines.append(f"{stems[own]}\t{' '.join(pairs)}")
    return gzip.compress("\n".join(lines).encode(), mtime=0)


def main() -> None:
    encoder = Encoder(MODEL)
    vocabulary = encoder.tokenizer.get_vocab()
    words = [word for word in sorted(vocabulary, key=vocabulary.__getitem__) if re.fullmatch("[a-z]{2,}", word)]
    words += Path(__file__).with_name("computing_words.txt").read_text(encoding="utf-8").split()
    vectors = np.concatenate([encoder.encode(words[start : start + BATCH]) for start in range(0, len(words), BATCH)])
    print(f"{TABLE.name}: {TABLE.write_bytes(table(words, vectors)):,} bytes")


if __name__ == "__main__":
    main()
