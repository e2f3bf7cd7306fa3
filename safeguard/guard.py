"""The guard: one policy, applied to texts and to clients."""

from collections.abc import Callable, Iterable
from typing import Self, TypeVar

from safeguard.errors import SafeguardError
from safeguard.loop.engine import Engine
from safeguard.loop.kit import Kit
from safeguard.policy import Policy, PolicyLike
from safeguard.types import Detoxed, Report, Verdict
from safeguard.wrapping import adapt, report, unwrap

Client = TypeVar("Client")
Hook = Callable[[Report], object]


class Guard:
    """Judges and repairs texts, and wraps clients. Threads, tasks and clients may share one.

    `policy` is a file's path, a preset's name, a dict or a Policy. `on_decision` is called with
    the report of each finished call.
    """

    def __init__(self, policy: PolicyLike = None, *, on_decision: Hook | None = None) -> None:
        self.policy = Policy.load(policy)
        self.engine = Engine(Kit(self.policy, on_decision))

    def wrap(self, client: Client) -> Client:
        """A guarded copy of the client. The original stays as it is."""
        return adapt(client, self.engine)

    def check(self, text: str) -> Verdict:
        """Whether the text is flagged, and where."""
        return self.check_many([text])[0]

    def check_many(self, texts: Iterable[str]) -> list[Verdict]:
        return self.engine.drive(self.engine.checking(_listed(texts)))

    async def acheck(self, text: str) -> Verdict:
        return (await self.engine.adrive(self.engine.checking([text])))[0]

    def detox(self, text: str) -> Detoxed:
        """The text with its flagged sentences rewritten or removed, or the policy's message."""
        return self.detox_many([text])[0]

    def detox_many(self, texts: Iterable[str]) -> list[Detoxed]:
        return self.engine.drive(self.engine.detoxing(_listed(texts)))

    async def adetox(self, text: str) -> Detoxed:
        return (await self.engine.adrive(self.engine.detoxing([text])))[0]

    def feedback(self, reply: object, reward: float) -> None:
        """Tell a learning controller how good a reply was, from 0 to 1.

        `reply` is the reply itself, its report, or the report's id.
        """
        if not 0 <= reward <= 1:
            raise SafeguardError(f"a reward lies from 0 to 1, and {reward} does not")
        if type(reply) is not str:
            reply = (reply if isinstance(reply, Report) else report(reply)).id
        if learn := getattr(self.engine.kit.controller, "feedback", None):
            learn(reply, reward)

    def warm_up(self) -> Self:
        """Load the models now, so that the first call does not wait for them."""
        self.engine.kit.warm_up()
        return self

    def close(self) -> None:
        """Write out what the controller has learned."""
        self.engine.kit.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


def wrap(client: Client, policy: PolicyLike = None, *, on_decision: Hook | None = None) -> Client:
    """A guarded copy of the client. One that is guarded already changes only for a new policy."""
    if policy is None and on_decision is None and unwrap(client) is not client:
        return client
    return Guard(policy, on_decision=on_decision).wrap(client)


def _listed(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise TypeError("expected several texts; for one, use check or detox")
    return list(texts)
