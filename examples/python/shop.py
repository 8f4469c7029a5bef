"""The shop's three services: order CHANNEL FILE..., cache and bill."""

import asyncio
import hashlib
import logging
import os
import sys
from pathlib import Path

import grpc

import bus
from pubsub.v1.durables_pb2 import Durable
from pubsub.v1.pubsub_pb2 import Message, PublishRequest
from pubsub.v1.pubsub_pb2_grpc import PubSubStub


async def order(connection: grpc.aio.Channel, channel: str, files: list[Path]) -> None:
    """Publish each file as an order."""
    orders = [(channel, file.read_bytes(), {"order": file.name}) for file in files]
    if len(orders) == 1:
        _, payload, headers = orders[0]
        request = PublishRequest(channel=channel, payload=payload, headers=headers)
        receivers = (await PubSubStub(connection).Publish(request, timeout=10)).receivers
    else:
        receivers = await bus.publish_all(connection, orders)
    print(f"published {len(orders)}, received {receivers}")


async def cache(connection: grpc.aio.Channel) -> None:
    """Keep each order's ETag, and forget them all whenever one may be stale."""
    etags: dict[str, str] = {}

    def clear() -> None:
        print(f"cleared {len(etags)}", flush=True)
        etags.clear()

    def update(message: Message) -> None:
        if message.channel == "cache.clear":
            clear()
        elif name := message.headers.get("order"):
            etags[name] = hashlib.sha256(message.payload).hexdigest()
            print(f"cached {message.channel} {name} {etags[name]}", flush=True)

    await bus.reconnecting(
        lambda: bus.subscribe(
            connection,
            channels=["cache.clear"],
            patterns=["orders.*"],
            on_ready=clear,
            on_message=update,
        )
    )


async def bill(connection: grpc.aio.Channel) -> None:
    """Bill every order, even those that were published while this was not running."""

    async def charge(message: Message) -> None:
        name = message.headers.get("order")
        if not name:
            raise ValueError("the order has no name")
        digest = hashlib.sha256(message.payload).hexdigest()
        print(f"billed {message.channel} {name} {digest}", flush=True)

    billing = Durable(name="billing", patterns=["orders.*"], max_failures=3)
    await bus.reconnecting(lambda: bus.consume(connection, billing, charge))


async def main() -> None:
    """Run the service that the command line names."""
    async with bus.connect(os.environ.get("PUBSUB_SERVER", "127.0.0.1:50051")) as connection:
        match sys.argv[1:]:
            case ["order", channel, *files] if files:
                await order(connection, channel, [Path(file) for file in files])
            case ["cache"]:
                await cache(connection)
            case ["bill"]:
                await bill(connection)
            case _:
                sys.exit("usage: shop order CHANNEL FILE... | cache | bill")


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    asyncio.run(main())
