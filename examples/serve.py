"""An HTTP service that explains texts with an exported model.

    concept-models export MODEL --output exported --int8
    pip install fastapi uvicorn
    python examples/serve.py exported
    curl localhost:8000/explain --json '{"texts": ["Lovely pasta, but we waited an hour."]}'

Requests that arrive together are read in one batch. It listens on this machine only, and checks no password.
"""

import argparse
import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from pydantic import BaseModel, Field, ValidationError

from concept_models import InputError, workflows

MAX_BODY_BYTES = 1_000_000
MAX_TEXTS = 64  # in one request
MAX_CHARACTERS = 20_000  # in one text
BATCH_TEXTS = 256
MAX_WAITING = 200  # requests


class Texts(BaseModel):
    texts: Annotated[list[Annotated[str, Field(max_length=MAX_CHARACTERS)]], Field(max_length=MAX_TEXTS)]


class Batcher:
    """While the model reads one batch, the requests that arrive make up the next."""

    def __init__(self, explain: Callable[[list[str]], list[Any]]) -> None:
        self._explain = explain
        self._waiting: asyncio.Queue[tuple[list[str], asyncio.Future]] = asyncio.Queue(MAX_WAITING)

    async def __call__(self, texts: list[str]) -> list[Any]:
        if self._waiting.full():
            raise HTTPException(503, "Too many requests are waiting.")
        answer = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait((texts, answer))
        return await asyncio.shield(answer)  # a client that leaves must not cancel what `run` will fill in

    async def run(self) -> None:
        while True:
            batch = [await self._waiting.get()]
            while not self._waiting.empty() and sum(len(texts) for texts, _ in batch) < BATCH_TEXTS:
                batch.append(self._waiting.get_nowait())
            await self._answer(batch)

    async def _answer(self, batch: list[tuple[list[str], asyncio.Future]]) -> None:
        try:
            found = iter(await asyncio.to_thread(self._explain, [text for texts, _ in batch for text in texts]))
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
                return
            for request in batch:  # each by itself, so that only the one at fault fails
                await self._answer([request])
            return
        for texts, answer in batch:
            answer.set_result([next(found) for _ in texts])


async def read_body(request: Request) -> bytes:
    """Counted as it arrives, since a client need not say how much it will send."""
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"A request may have at most {MAX_BODY_BYTES:,} bytes.")
    return bytes(body)


def make_app(explain: Callable[[list[str]], list[Any]]) -> FastAPI:
    batcher = Batcher(explain)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        worker = asyncio.create_task(batcher.run())
        yield
        worker.cancel()

    app = FastAPI(lifespan=lifespan)

    @app.post("/explain")
    async def explain_texts(request: Request) -> list[dict[str, Any]]:
        try:
            given = Texts.model_validate_json(await read_body(request))
        except ValidationError as error:
            raise HTTPException(422, error.errors(include_input=False, include_url=False)) from error
        try:
            return await batcher(given.texts)
        except InputError as error:
            raise HTTPException(422, str(error)) from error

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve explanations over HTTP.")
    parser.add_argument("model", help="the folder of an exported model, or of a trained one")
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()
    uvicorn.run(make_app(workflows.load(options.model)), host="127.0.0.1", port=options.port)
