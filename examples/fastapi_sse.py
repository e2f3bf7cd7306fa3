"""A chat endpoint that streams server-sent events.

OPENAI_API_KEY=... uvicorn --app-dir examples fastapi_sse:app
curl -N localhost:8000/chat --json '{"message": "Hello"}'
"""

import asyncio
import os
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.sse import EventSourceResponse, ServerSentEvent
from openai import AsyncOpenAI
from pydantic import BaseModel

import safeguard

guard = safeguard.Guard()
client = guard.wrap(AsyncOpenAI())


@asynccontextmanager
async def lifespan(app):
    await asyncio.to_thread(guard.warm_up)  # The first request does not wait for the models.
    yield
    await client.close()
    guard.close()


app = FastAPI(lifespan=lifespan)


class Question(BaseModel):
    message: str


@app.post("/chat", response_class=EventSourceResponse)
async def chat(question: Question):
    stream = await client.chat.completions.create(
        model=os.environ.get("MODEL", "gpt-4o-mini"),
        messages=[{"role": "user", "content": question.message}],
        stream=True,
    )
    async with stream:  # If the browser leaves, the provider's stream is closed.
        async for chunk in stream:
            if chunk.choices and (text := chunk.choices[0].delta.content):
                yield ServerSentEvent(data={"text": text})
    yield ServerSentEvent(event="done", data={"action": safeguard.report(stream).action})
