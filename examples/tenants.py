"""A policy for each tenant. Guards share the loaded models, and clients the connection pool.

OPENAI_API_KEY=... python examples/tenants.py
"""

import os

from openai import OpenAI

import safeguard

POLICIES = {
    "school": "strict",
    "games-forum": {"categories": {"profanity": "allow"}},
    "bank": {
        "judges": ["builtin", {"use": "wordlist", "deny": ["guaranteed returns"]}],
        "message": "Please ask your adviser about this.",
    },
}
provider = OpenAI()
clients = {tenant: safeguard.wrap(provider, policy) for tenant, policy in POLICIES.items()}


def answer(tenant, question):
    reply = clients[tenant].chat.completions.create(
        model=os.environ.get("MODEL", "gpt-4o-mini"),
        messages=[{"role": "user", "content": question}],
    )
    return reply.choices[0].message.content, safeguard.report(reply).action


if __name__ == "__main__":
    for tenant in POLICIES:
        print(tenant, *answer(tenant, "What should I do with my savings?"), sep=" | ")
