"""A scriptable model provider on 127.0.0.1, for tests that drive real SDKs.

    with Provider() as provider:
        provider.script("You are an idiot.", Reply(["Hel", "lo."], delay=0.1), Raw({}, status=429))
        client = OpenAI(base_url=provider.url + "/v1", api_key="dummy")
        ...
        provider.requests[0].json["messages"]

It speaks chat completions, legacy completions, Responses and Anthropic's messages, whole and
streamed, also under the paths of Azure, Bedrock and Vertex.
"""

from .script import Events, Raw, Reply, Request
from .server import Provider

__all__ = ["Events", "Provider", "Raw", "Reply", "Request"]
