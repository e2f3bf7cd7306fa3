"""A Pydantic AI agent with a wrapped client. Its tool calls are judged before they run.

OPENAI_API_KEY=... python examples/pydantic_ai_agent.py
"""

import os

from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import safeguard

provider = OpenAIProvider(openai_client=safeguard.wrap(AsyncOpenAI()))
agent = Agent(OpenAIChatModel(os.environ.get("MODEL", "gpt-4o-mini"), provider=provider))
tickets = []


@agent.tool_plain
def open_ticket(summary: str) -> int:
    """Open a support ticket and return its number."""
    tickets.append(summary)
    return len(tickets)


if __name__ == "__main__":
    print(agent.run_sync("My internet is down. Please open a ticket.").output)
