"""The Python client of pubsub-bench's stubs suite, which describes the arguments."""

import asyncio
import struct
import sys
from collections.abc import Iterator

import redis
from redis.utils import HIREDIS_AVAILABLE

import bus
from pubsub.v1.pubsub_pb2 import Message

server, role, address, channel = sys.argv[1:5]
size, stride = int(sys.argv[5]), int(sys.argv[6])

read_number = struct.Struct("<Q").unpack_from
make_payload = struct.Struct(f"<Q{size - 8}x").pack
arrived = 0


def report() -> None:
    print(arrived, flush=True)


def check(payload: bytes) -> None:
    global arrived
    if len(payload) != size or read_number(payload)[0] != arrived:
        sys.exit(f"message {arrived} was lost, repeated or damaged")
    arrived += 1
    if arrived % stride == 0:
        report()


def runs() -> Iterator[range]:
    for line in sys.stdin:
        yield range(*map(int, line.split()))


async def use_stubs() -> None:
    def receive(message: Message) -> None:
        check(message.payload)

    async with bus.connect(address) as connection:
        if role == "subscribe":
            await bus.subscribe(connection, channels=[channel], on_ready=report, on_message=receive)
            return
        report()
        for run in runs():
            messages = ((channel, make_payload(number), None) for number in run)
            await bus.publish_all(connection, messages)


def use_redis() -> None:
    """Use the blocking client, which is faster than redis.asyncio."""
    if not HIREDIS_AVAILABLE:
        sys.exit("hiredis is not installed")
    client = redis.Redis.from_url(f"redis://{address}")
    if role == "subscribe":
        subscriber = client.pubsub()  # type: ignore[no-untyped-call]
        subscriber.subscribe(channel)
        # Reading the connection is much faster than listen(), which makes a dict of each event.
        read = subscriber.connection.read_response
        read()  # the confirmation
        report()
        while True:
            check(read()[2])
    report()
    pipeline = client.pipeline(transaction=False)
    for run in runs():
        for start in range(0, len(run), stride):
            for number in run[start : start + stride]:
                pipeline.publish(channel, make_payload(number))
            pipeline.execute()


if server == "pubsub":
    asyncio.run(use_stubs())
else:
    use_redis()
