"""Translators between the providers' wire formats, as plain dicts, and the guard loop.

    call = Chat(body)
    outcome = engine.run(call.request, lambda prompt: call.draft(post(call.steered(prompt))))
    reply = call.finish(outcome) or outcome.reply.data

For a stream, each attempt starts with `call.open()` and gives the engine what `call.read` makes
of each event. `call.write` turns each of the engine's steps back into events.
"""

from safeguard_adapters.formats.call import Call, Reply
from safeguard_adapters.formats.chat import Chat, Completions
from safeguard_adapters.formats.messages import Messages
from safeguard_adapters.formats.responses import Responses
from safeguard_adapters.formats.slots import Json

__all__ = ["Call", "Chat", "Completions", "Json", "Messages", "Reply", "Responses"]
