"""The guard as adapters see it. `safeguard.wire` describes the exchange."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from safeguard.errors import JudgeError
from safeguard.loop import turn
from safeguard.loop.call import Call
from safeguard.loop.dispatch import Dispatcher
from safeguard.loop.drivers import AsyncDriver, SyncDriver
from safeguard.loop.kit import Kit
from safeguard.loop.steps import Flow, Judge, gather
from safeguard.loop.streaming import Streaming
from safeguard.loop.streams import AsyncStream, Stream
from safeguard.types import Detoxed, Verdict
from safeguard.wire import AsyncUpstream, Draft, Outcome, Prompt, Request, Upstream

R = TypeVar("R")
T = TypeVar("T")
_NO_REQUEST = Request()


class Engine:
    """Each operation is one flow, offered under the sync driver and under the async one."""

    def __init__(self, kit: Kit) -> None:
        self.kit, self.policy = kit, kit.policy
        self._dispatcher = Dispatcher(kit)

    def run(self, request: Request | Call, send: Callable[[Prompt], Draft[R]]) -> Outcome[R]:
        call = self._call(request)
        return self.drive(turn.concluded(call, turn.guarded_turn(call)), call, send)

    async def arun(
        self, request: Request | Call, send: Callable[[Prompt], Awaitable[Draft[R]]]
    ) -> Outcome[R]:
        call = self._call(request)
        return await self.adrive(turn.concluded(call, turn.guarded_turn(call)), call, send)

    def review(self, draft: Draft[R], request: Request = _NO_REQUEST) -> Outcome[R]:
        call = self._call(request)
        return self.drive(turn.concluded(call, turn.stored_reply(call, draft)), call)

    async def areview(self, draft: Draft[R], request: Request = _NO_REQUEST) -> Outcome[R]:
        call = self._call(request)
        return await self.adrive(turn.concluded(call, turn.stored_reply(call, draft)), call)

    def stream(self, request: Request | Call, send: Callable[[Prompt], Upstream[Any]]) -> Stream:
        streaming = Streaming(call := self._call(request))
        driver = SyncDriver(*self._arguments(turn.concluded(call, streaming.run()), call, send))
        driver.run()
        return Stream(streaming, driver)

    async def astream(
        self, request: Request | Call, send: Callable[[Prompt], Awaitable[AsyncUpstream[Any]]]
    ) -> AsyncStream:
        streaming = Streaming(call := self._call(request))
        flow = turn.concluded(call, streaming.run())
        driver = AsyncDriver(self._dispatcher, *self._arguments(flow, call, send))
        await driver.run()
        return AsyncStream(streaming, driver)

    def begin(self, request: Request) -> Call:
        """Get as far as `call.opening`, for an adapter that makes the first attempt itself."""
        self.drive(turn.steer(call := self._call(request)), call)
        return call

    async def abegin(self, request: Request) -> Call:
        await self.adrive(turn.steer(call := self._call(request)), call)
        return call

    def checking(self, texts: Sequence[str]) -> Flow[list[Verdict]]:
        verdicts: list[Verdict] = yield Judge(texts)
        if self.policy.on_judge_error == "raise":
            for verdict in verdicts:
                if verdict.errors:
                    raise JudgeError("; ".join(verdict.errors))
        return verdicts

    def detoxing(self, texts: Sequence[str]) -> Flow[list[Detoxed]]:
        return gather([turn.detox(Call(self.kit, _NO_REQUEST), text) for text in texts])

    def drive(self, flow: Flow[T], call: Call | None = None, send: Any = None) -> T:
        result: T = SyncDriver(*self._arguments(flow, call, send)).run()
        return result

    async def adrive(self, flow: Flow[T], call: Call | None = None, send: Any = None) -> T:
        result: T = await AsyncDriver(self._dispatcher, *self._arguments(flow, call, send)).run()
        return result

    def _call(self, request: Request | Call) -> Call:
        return request if isinstance(request, Call) else Call(self.kit, request)

    def _arguments(self, flow: Flow[Any], call: Call | None, send: Any) -> tuple[Any, ...]:
        return self.kit, flow, send, call and call.request.chat_model, call and call.report
