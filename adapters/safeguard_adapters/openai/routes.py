"""Every path of OpenAI's API. A path that is not here is refused."""

from safeguard_adapters.formats import Chat, Completions, Responses, stored
from safeguard_adapters.http.routes import Route, Routes, Treatment

# fmt: off
ROUTES = Routes(
    Route(Treatment.GENERATED, ("POST /chat/completions",), Chat),
    Route(Treatment.GENERATED, ("POST /completions",), Completions),
    Route(Treatment.GENERATED, ("POST /responses",), Responses),
    Route(Treatment.PASSED, (
        "DELETE /**", "/responses/input_tokens", "/conversations", "/conversations/*",
    )),
    Route(Treatment.STORED, ("GET /chat/completions", "/chat/completions/*"),
          replies=stored.completions),
    Route(Treatment.STORED, ("/chat/completions/*/messages",), replies=stored.chat_messages),
    Route(Treatment.STORED, ("/responses/*", "/responses/*/cancel"), Responses, stored.response),
    Route(Treatment.STORED, ("/responses/*/input_items", "/conversations/*/items/**"),
          replies=stored.items),
    Route(Treatment.BATCH, ("/files/*/content",)),
    Route(Treatment.FILE, ("/containers/*/files/*/content",)),
    Route(Treatment.REFUSED, (
        "/agents/**", "/chatkit/**", "/threads/**", "/realtime/**", "/live/**", "/safety/**",
        "/evals/*/runs/*/output_items/**", "/fine_tuning/alpha/graders/run",
    )),
    Route(Treatment.PASSED, (
        "/embeddings", "/moderations", "/decisions", "/content_provenance_checks", "/models/**",
        "/audio/**", "/images/**", "/videos/**", "/files", "/files/*", "/uploads/**",
        "/batches/**", "/vector_stores/**", "/containers", "/containers/*", "/containers/*/files",
        "/containers/*/files/*", "/assistants", "/assistants/*", "/skills/**", "/vaults/**",
        "/evals", "/evals/*", "/evals/*/runs", "/evals/*/runs/*", "/evals/*/runs/*/cancel",
        "/fine_tuning/jobs/**", "/fine_tuning/checkpoints/**",
        "/fine_tuning/alpha/graders/validate", "/organization/**", "/projects/**",
        "/webhook_endpoints/**", "/webhook_event_types",
    )),
)

# Resources whose `connect` opens a websocket, which never passes the client's `request`.
WEBSOCKETS = (
    "realtime", "realtime.translations", "responses", "beta.realtime", "beta.responses",
    "live", "live.sideband", "live.forks",
)
# fmt: on
