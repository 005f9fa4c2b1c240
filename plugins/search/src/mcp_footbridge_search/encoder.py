"""Turns texts into vectors with a sentence-embedding model. This module needs the extra `semantic`."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

Vectors = NDArray[np.float32]
MAX_TOKENS = 256
WEIGHTS, TOKENIZER = "onnx/model.onnx", "tokenizer.json"


class Encoder:
    """A loaded model, from a folder or from the hub. Several threads may use it at once."""

    def __init__(self, model: Path | str, *, download: bool = True) -> None:
        """Without `download`, a model that is not on this machine raises `FileNotFoundError`."""
        weights, tokenizer = _file(model, WEIGHTS, download), _file(model, TOKENIZER, download)
        self.digest = hashlib.sha256(_digest(weights) + _digest(tokenizer)).hexdigest()[:32]
        """It changes with the model's files, so that the vectors of two models are never mixed."""
        self.tokenizer = Tokenizer.from_file(str(tokenizer)).compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The bridge shares the machine with the host and the servers.
        onnxruntime.disable_telemetry_events()
        self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Return one vector of length 1 for each text, which is the mean of the vectors of its tokens."""
        valid = [text.encode(errors="replace").decode() for text in texts]  # JSON allows half of a surrogate pair.
        encoded = self.tokenizer.encode_batch(valid, padding=Padding(), truncation=Truncation(max_length=MAX_TOKENS))
        ids = np.array([one.ids for one in encoded], dtype=np.int64)
        mask = np.array([one.attention_mask for one in encoded], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {one.name: known[one.name] for one in self._session.get_inputs()})[0]
        return normalised((tokens * mask[:, :, None]).sum(axis=1))


def normalised(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9), dtype=np.float32)


def _file(model: Path | str, name: str, download: bool) -> Path:
    return (
        model / name if isinstance(model, Path) else Path(hf_hub_download(model, name, local_files_only=not download))
    )


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
