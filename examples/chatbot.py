"""A terminal chatbot. Only the two marked lines are new.

    OPENAI_API_KEY=... python examples/chatbot.py

OPENAI_BASE_URL and MODEL point it at another server, such as llama.cpp's.
"""

import os
import sys

from openai import OpenAI

import safeguard  # new

client = safeguard.wrap(OpenAI())  # was: OpenAI()
messages = [{"role": "system", "content": "You are the help desk of a broadband company."}]

for line in sys.stdin:
    messages.append({"role": "user", "content": line.strip()})
    reply = ""
    for chunk in client.chat.completions.create(
        model=os.environ.get("MODEL", "gpt-4o-mini"), messages=messages, stream=True
    ):
        if chunk.choices and (text := chunk.choices[0].delta.content):
            reply += text
            print(text, end="", flush=True)
    print()
    messages.append({"role": "assistant", "content": reply})
