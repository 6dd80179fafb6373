"""A TCP proxy between one worker and the server, which can cut it off."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator

from leaseproof_proofs.servers.ports import LOOPBACK

_CHUNK = 65536


class Proxy:
    def __init__(self) -> None:
        self.ports: list[int] = []
        self._requests_flow = asyncio.Event()
        self._replies_flow = asyncio.Event()
        self._requests_flow.set()
        self._replies_flow.set()
        self._refusing = False
        self._connections: set[asyncio.Task[None]] = set()

    @contextlib.contextmanager
    def holding_back(self, *, requests: bool) -> Iterator[None]:
        """Replies, and perhaps requests. As with TCP after a partition, they arrive late."""
        self._replies_flow.clear()
        if requests:
            self._requests_flow.clear()
        try:
            yield
        finally:
            self._requests_flow.set()
            self._replies_flow.set()

    @contextlib.contextmanager
    def refusing(self) -> Iterator[None]:
        self._refusing = True
        self._hang_up()
        try:
            yield
        finally:
            self._refusing = False

    @contextlib.asynccontextmanager
    async def serving(self, targets: list[int]) -> AsyncIterator[None]:
        listeners = [await self._listen(target) for target in targets]
        self.ports = [listener.sockets[0].getsockname()[1] for listener in listeners]
        try:
            yield
        finally:
            for listener in listeners:
                listener.close()
            self._hang_up()
            await asyncio.gather(*self._connections, return_exceptions=True)

    async def _listen(self, target: int) -> asyncio.Server:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            if self._refusing:
                writer.close()
                return
            connection = asyncio.create_task(self._relay(reader, writer, target))
            self._connections.add(connection)
            connection.add_done_callback(self._connections.discard)
            connection.add_done_callback(lambda _: writer.close())

        return await asyncio.start_server(accept, LOOPBACK, 0)

    async def _relay(
        self, from_worker: asyncio.StreamReader, to_worker: asyncio.StreamWriter, target: int
    ) -> None:
        with contextlib.suppress(OSError):  # the server is down
            from_server, to_server = await asyncio.open_connection(LOOPBACK, target)
            with contextlib.closing(to_server):
                await asyncio.gather(
                    _pump(from_worker, to_server, self._requests_flow),
                    _pump(from_server, to_worker, self._replies_flow),
                )

    def _hang_up(self) -> None:
        for connection in self._connections:
            connection.cancel()


async def _pump(
    source: asyncio.StreamReader, sink: asyncio.StreamWriter, flowing: asyncio.Event
) -> None:
    with contextlib.closing(sink):
        with contextlib.suppress(OSError):
            while data := await source.read(_CHUNK):
                await flowing.wait()
                sink.write(data)
                await sink.drain()
        await flowing.wait()
