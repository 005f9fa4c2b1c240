"""Adds a model's ranking to the lexical one. The model's libraries are imported in a thread, after the start."""

import asyncio
import contextlib
import logging
import os
import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_footbridge import Json, SettingsError, Source, run_in_thread

from .definitions import text_at

if TYPE_CHECKING:
    from .encoder import Encoder, Vectors

MODEL_SHARE = 0.7
"""The model's share of the mixed score. Both scores are first scaled so that the best tool has 1."""
START_SECONDS = 1
"""Building waits this long after a list, so that it does not compete with the start."""
LOAD_SECONDS = 10
"""A search waits this long for a model and vectors that only have to be read from disk."""
MAX_TEXT_CHARS = 1000
BATCH = 16
_LIBRARIES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")


class SemanticRanker:
    """Owns the model, the vectors of the latest tools, and the task that builds them."""

    def __init__(self, model: str, source: Source, report: Callable[[str], None], log: logging.Logger) -> None:
        if not all(map(find_spec, _LIBRARIES)):
            raise SettingsError(f"{source} needs the extra semantic. Install mcp-footbridge[semantic].")
        self._model = _folder_or_name(model, source)
        self._source, self._report, self._log = source, report, log
        self._encoder: Encoder | None = None
        self._tools: list[Json] | None = None
        self._vectors: Vectors | None = None
        self._building: asyncio.Task[None] | None = None
        self._wanted = asyncio.Event()
        self._settled = asyncio.Event()  # It is set once there is nothing quick left to wait for.
        self._loading: asyncio.Task[None] | None = None

    def build_later(self, tools: list[Json]) -> None:
        if tools is not self._tools:
            if self._building:
                self._building.cancel()
            self._tools, self._vectors = tools, None
            self._building = asyncio.create_task(self._build(tools))

    async def build(self, tools: list[Json]) -> bool:
        """Build the vectors now, and tell whether that worked."""
        self.build_later(tools)
        self._wanted.set()
        await asyncio.wait(filter(None, [self._building]))
        return self._vectors is not None

    def stop(self) -> None:
        for task in filter(None, [self._building, self._loading]):
            task.cancel()

    async def mix(self, tools: list[Json], query: str, lexical: dict[int, float]) -> dict[int, float]:
        """Return the mixed score of every tool or, while the vectors are not ready, the lexical scores."""
        self.build_later(tools)
        self._wanted.set()
        if not self._settled.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._settled.wait(), LOAD_SECONDS)
            self._settled.set()
        if self._encoder is None or self._vectors is None or tools is not self._tools:
            return lexical
        return await run_in_thread(_mixed, self._encoder, self._vectors, query, lexical)

    async def _build(self, tools: list[Json]) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._wanted.wait(), START_SECONDS)
        self._loading = self._loading or asyncio.create_task(self._load())
        try:
            await asyncio.shield(self._loading)  # A new list must not interrupt an import or a download.
            if self._encoder and tools:
                self._vectors = await self._vectors_of(tools, self._encoder)
        except Exception as error:  # The model's libraries have no common base for their errors.
            self._loading = None if self._encoder is None else self._loading
            cause = " ".join(str(error).split())[:300].rstrip(".")
            self._report(f"{self._source}: the model cannot be used, so tools are found by words alone. {cause}.")
        self._settled.set()

    async def _load(self) -> None:
        try:
            self._encoder = await run_in_thread(_load_encoder, self._model, download=False)
        except FileNotFoundError:
            self._settled.set()
            self._encoder = await run_in_thread(_load_encoder, self._model, download=True)

    async def _vectors_of(self, tools: list[Json], encoder: "Encoder") -> "Vectors":
        import numpy as np

        from .vectors import VectorStore

        store = VectorStore(encoder.digest, self._log)
        texts = await run_in_thread(lambda: [_text_of(tool) for tool in tools])
        known = await run_in_thread(store.read, texts)
        missing = sorted(set(texts) - known.keys(), key=len)  # Texts of like length need little padding.
        for start in range(0, len(missing), BATCH):
            self._settled.set()
            batch = missing[start : start + BATCH]
            vectors = await run_in_thread(encoder.encode, batch)
            built = {text: vector.tobytes() for text, vector in zip(batch, vectors, strict=True)}
            await run_in_thread(store.write, built)
            known.update(built)
        return np.frombuffer(b"".join(known[text] for text in texts), dtype=np.float32).reshape(len(texts), -1)


def _folder_or_name(model: str, source: Source) -> Path | str:
    folder = source.folder / os.path.expanduser(model)  # Unlike Path's method, it accepts an unknown ~user.
    if folder.is_dir():
        return folder
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model):
        raise SettingsError(f"{source}: {model!r} is neither a folder nor a name such as Xenova/all-MiniLM-L6-v2.")
    return model


def _load_encoder(model: Path | str, *, download: bool) -> "Encoder":
    from .encoder import Encoder

    return Encoder(model, download=download)


def _text_of(tool: Json) -> str:
    name = re.sub(r"[_.-]+|(?<=[a-z])(?=[A-Z])", " ", tool["name"])
    return f"{name}: {text_at(tool, 'description') or text_at(tool, 'title')}"[:MAX_TEXT_CHARS]


def _mixed(encoder: "Encoder", vectors: "Vectors", query: str, lexical: dict[int, float]) -> dict[int, float]:
    similarities = vectors @ encoder.encode([query])[0]
    similarities -= similarities.min()
    scores = dict(enumerate((similarities * (MODEL_SHARE / (similarities.max() or 1))).tolist()))
    best = max(lexical.values(), default=1)
    for number, score in lexical.items():
        scores[number] += (1 - MODEL_SHARE) * score / best
    return scores
