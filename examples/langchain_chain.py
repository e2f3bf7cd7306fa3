"""LangChain with wrapped clients.

OPENAI_API_KEY=... python examples/langchain_chain.py
"""

import os

from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI, OpenAI

import safeguard

guard = safeguard.Guard()
client, async_client = guard.wrap(OpenAI()), guard.wrap(AsyncOpenAI())

# Give all four. For any that is left out, ChatOpenAI makes an unguarded client of its own.
model = ChatOpenAI(
    model=os.environ.get("MODEL", "gpt-4o-mini"),
    root_client=client,
    client=client.chat.completions,
    root_async_client=async_client,
    async_client=async_client.chat.completions,
)
chain = ChatPromptTemplate([("user", "{question}")]) | model | StrOutputParser()

if __name__ == "__main__":
    print(chain.invoke({"question": "My internet is down. What should I do?"}))
