"""A web service in front of a pipeline: `uvicorn app:app`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from switchboard import AsyncClient, RunError

HERE = Path(__file__).parent
client = AsyncClient(HERE)


class Note(BaseModel):
    text: str


class Counts(BaseModel):
    words: int
    lines: int


@asynccontextmanager
async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
    async with client:
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/counts")
async def count(note: Note) -> Counts:
    run = await client.run(HERE / "count.yaml", {"text": note.text}, returns=Counts)
    return run.answer


@app.exception_handler(RunError)
async def no_answer(_request: Request, error: RunError) -> JSONResponse:
    return JSONResponse({"run": error.run.id, "detail": str(error)}, status_code=502)
