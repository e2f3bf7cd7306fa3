"""Every path of Anthropic's API. A path that is not here is refused."""

from safeguard_adapters.formats import Messages
from safeguard_adapters.http.routes import Route, Routes, Treatment

BATCH_RESULTS = Route(Treatment.BATCH, ("/v1/messages/batches/*/results",))

# fmt: off
ROUTES = Routes(
    Route(Treatment.GENERATED, ("POST /v1/messages",), Messages),
    BATCH_RESULTS,
    Route(Treatment.FILE, ("/v1/files/*/content",)),
    Route(Treatment.PASSED, ("DELETE /**",)),
    Route(Treatment.REFUSED, (
        "/v1/sessions/**", "/v1/memory_stores/**", "/v1/dreams/**", "/v1/deployments/**",
        "/v1/deployment_runs/**", "/v1/compliance/**", "/v1/complete",
    )),
    Route(Treatment.PASSED, (
        "/v1/messages/count_tokens", "/v1/messages/batches", "/v1/messages/batches/*",
        "/v1/messages/batches/*/cancel", "/v1/models/**", "/v1/files", "/v1/files/*",
        "/v1/agents/**", "/v1/environments/**", "/v1/skills/**", "/v1/tunnels/**",
        "/v1/vaults/**", "/v1/user_profiles/**", "/v1/organizations/**",
    )),
)
# fmt: on
