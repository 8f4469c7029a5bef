"""The echoer of clients_test.go, in redis-py."""

import sys

import redis


def echo(host: str, port: int) -> None:
    client = redis.Redis(host=host, port=port)
    subscription = client.pubsub()  # type: ignore[no-untyped-call]
    subscription.subscribe("question")
    for event in subscription.listen():
        if event["type"] == "subscribe":
            client.publish("answer", "ready")
        else:
            # The default pipeline is a transaction.
            pipeline = client.pipeline()
            pipeline.publish("nobody", "")
            pipeline.publish("answer", event["data"])
            counts: list[int] = pipeline.execute()
            assert counts == [0, 1], counts
            return


echo(sys.argv[1], int(sys.argv[2]))
