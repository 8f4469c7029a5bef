"""Publishing in batches, subscribing and consuming, on the generated stubs."""

import asyncio
import contextlib
import logging
import random
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Sequence
from typing import NoReturn

import grpc

from pubsub.v1 import durables_pb2, pubsub_pb2
from pubsub.v1.durables_pb2_grpc import DurablesStub
from pubsub.v1.pubsub_pb2_grpc import PubSubStub

log = logging.getLogger(__name__)

# A channel, a payload and headers.
Outgoing = tuple[str, bytes, dict[str, str] | None]

BATCH_BYTES = 64 << 10

# A stream that ends with no reason has lost its connection.
PASSING_REASONS = {
    None,
    "REASON_LIMIT_REACHED",
    "REASON_SHUTTING_DOWN",
    "REASON_SLOW_CONSUMER",
    "REASON_UNAVAILABLE",
}


class RefusedError(Exception):
    """The server refused a message or a name."""


def connect(address: str) -> grpc.aio.Channel:
    """Open a connection whose pings notice a server that has vanished."""
    return grpc.aio.insecure_channel(address, options=[("grpc.keepalive_time_ms", 30_000)])


async def publish_all(connection: grpc.aio.Channel, messages: Iterable[Outgoing]) -> int:
    """Publish in order, without waiting between batches, and return the sum of receivers.

    A refused message does not stop the others. The first is raised at the end.
    """
    receivers = 0
    errors: list[Exception] = []

    def requests() -> Iterator[pubsub_pb2.PublishStreamRequest]:
        try:
            yield from _batches(messages)
        except Exception as error:  # gRPC would disguise it as CancelledError
            errors.insert(0, error)

    responses: AsyncIterable[pubsub_pb2.PublishStreamResponse]
    responses = PubSubStub(connection).PublishStream(requests())
    async for response in responses:
        receivers += sum(response.receivers)
        if response.failures and not errors:
            errors.append(RefusedError(response.failures[0].detail))
    if errors:
        raise errors[0]
    return receivers


def _batches(messages: Iterable[Outgoing]) -> Iterator[pubsub_pb2.PublishStreamRequest]:
    batch = pubsub_pb2.PublishStreamRequest()
    add, size = batch.messages.add, 0
    for channel, payload, headers in messages:
        # Built in place, since a PublishRequest made apart would be copied into the batch.
        message = add(channel=channel, payload=payload)
        size += len(channel) + len(payload)  # an estimate is enough this far below 4 MiB
        if headers:
            message.headers.update(headers)
            size += sum(len(name) + len(value) for name, value in headers.items())
        if size >= BATCH_BYTES:
            yield batch
            batch = pubsub_pb2.PublishStreamRequest()
            add, size = batch.messages.add, 0
    if batch.messages:
        yield batch


async def subscribe(
    connection: grpc.aio.Channel,
    *,
    channels: Sequence[str] = (),
    patterns: Sequence[str] = (),
    on_ready: Callable[[], None],
    on_message: Callable[[pubsub_pb2.Message], None],
) -> None:
    """Read one stream until it ends. No message is missed from on_ready until then."""
    commands = [
        pubsub_pb2.SubscribeRequest(subscribe=pubsub_pb2.ChannelList(channels=channels)),
        pubsub_pb2.SubscribeRequest(psubscribe=pubsub_pb2.PatternList(patterns=patterns)),
    ]
    wanted = [
        command for command, names in zip(commands, (channels, patterns), strict=True) if names
    ]
    unconfirmed = len(channels) + len(patterns)
    call = PubSubStub(connection).Subscribe(iter(wanted), wait_for_ready=True)
    response: pubsub_pb2.SubscribeResponse
    try:
        async for response in call:
            for event in response.events:
                match event.WhichOneof("kind"):
                    case "message":
                        on_message(event.message)
                    case "pmessage":
                        on_message(event.pmessage)
                    case "subscribe" | "psubscribe":
                        unconfirmed -= 1
                        if unconfirmed == 0:
                            on_ready()
                    case "rejected":
                        raise RefusedError(event.rejected.detail)
    finally:
        call.cancel()


async def consume(
    connection: grpc.aio.Channel,
    durable: durables_pb2.Durable,
    handle: Callable[[pubsub_pb2.Message], Awaitable[None]],
) -> None:
    """Read a durable until the stream ends. A message comes again if handle raises."""
    # An iterator that waits on a queue would outlive a broken stream; write leaves nothing behind.
    call = DurablesStub(connection).Consume(wait_for_ready=True)

    async def send(request: durables_pb2.ConsumeRequest) -> None:
        with contextlib.suppress(asyncio.InvalidStateError):  # it has ended; reading says why
            await call.write(request)

    response: durables_pb2.ConsumeResponse
    try:
        await send(durables_pb2.ConsumeRequest(attach=durables_pb2.Attach(durable=durable)))
        async for response in call:
            if response.HasField("attached"):
                log.info("attached to %s", durable.name)
            if response.dropped:
                log.warning("a full durable dropped its oldest messages: %d", response.dropped)
            ack, nack = durables_pb2.Ack(), durables_pb2.Nack()
            for delivery in response.deliveries:
                try:
                    await handle(delivery.message)
                    ack.sequences.append(delivery.sequence)
                except Exception:
                    log.exception("attempt %d failed", delivery.attempt)
                    nack.sequences.append(delivery.sequence)
            if ack.sequences:
                await send(durables_pb2.ConsumeRequest(ack=ack))
            if nack.sequences:
                await send(durables_pb2.ConsumeRequest(nack=nack))
    finally:
        call.cancel()


async def reconnecting(stream: Callable[[], Awaitable[None]], pause: float = 0.5) -> NoReturn:
    """Run stream again whenever it ends for a reason that will pass."""
    while True:
        try:
            await stream()
        except grpc.aio.AioRpcError as error:
            reason = dict(tuple(error.trailing_metadata() or ())).get("pubsub-reason")
            if reason not in PASSING_REASONS:
                raise
            log.warning("stream ended (%s): %s", reason or error.code().name, error.details())
        # While the server is away, wait_for_ready adds gRPC's own growing backoff.
        await asyncio.sleep(pause * random.uniform(0.5, 1.5))
