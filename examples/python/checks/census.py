"""Prints how many tasks, threads and open files there are after each reconnection.

`make interop` breaks the connection again and again, and compares the figures.
"""

import asyncio
import os

import bus
from pubsub.v1.durables_pb2 import Durable
from pubsub.v1.pubsub_pb2 import Message


def report(stream: str) -> None:
    threads, files = (len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd"))
    print(stream, len(asyncio.all_tasks()), threads, files, flush=True)


async def main() -> None:
    async def handle(_: Message) -> None:
        report("consumed")

    async with bus.connect(os.environ["PUBSUB_SERVER"]) as connection:

        async def subscribe() -> None:
            await bus.subscribe(
                connection,
                channels=["news"],
                on_ready=lambda: report("subscribed"),
                on_message=lambda _: None,
            )

        async def consume() -> None:
            await bus.consume(connection, Durable(name="census", channels=["work"]), handle)

        await asyncio.gather(
            bus.reconnecting(subscribe, pause=0.01), bus.reconnecting(consume, pause=0.01)
        )


asyncio.run(main())
