// The shop's three services: order CHANNEL FILE..., cache and bill.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { credentials, Metadata } from "@grpc/grpc-js";
import { Durable, DurablesClient } from "../gen/pubsub/v1/durables.js";
import { type Message, PublishRequest, PubSubClient } from "../gen/pubsub/v1/pubsub.js";
import { consume, keepalive, publishAll, reconnecting, subscribe } from "./bus.js";

/** Publishes each file as an order. */
async function order(client: PubSubClient, channel: string, files: string[]): Promise<void> {
  const orders = files.map((file) =>
    PublishRequest.create({
      channel,
      payload: readFileSync(file),
      headers: { order: basename(file) },
    }),
  );
  const only = orders.length === 1 ? orders[0] : undefined;
  const receivers = await (only ? publish(client, only) : publishAll(client, orders));
  console.log(`published ${orders.length}, received ${receivers}`);
}

function publish(client: PubSubClient, message: PublishRequest): Promise<number> {
  return new Promise((resolve, reject) => {
    client.publish(message, new Metadata(), { deadline: Date.now() + 10_000 }, (error, response) =>
      error ? reject(error) : resolve(response.receivers ?? 0),
    );
  });
}

/** Keeps each order's ETag, and forgets them all whenever one may be stale. */
function cache(client: PubSubClient): Promise<never> {
  const etags = new Map<string, string>();
  const clear = (): void => {
    console.log(`cleared ${etags.size}`);
    etags.clear();
  };
  const update = ({ channel, headers, payload }: Message): void => {
    if (channel === "cache.clear") {
      clear();
    } else if (headers.order) {
      etags.set(headers.order, digest(payload));
      console.log(`cached ${channel} ${headers.order} ${etags.get(headers.order)}`);
    }
  };
  return reconnecting(() =>
    subscribe(client, {
      channels: ["cache.clear"],
      patterns: ["orders.*"],
      onReady: clear,
      onMessage: update,
    }),
  );
}

/** Bills every order, even those that were published while this was not running. */
function bill(client: DurablesClient): Promise<never> {
  const charge = async ({ channel, headers, payload }: Message): Promise<void> => {
    if (!headers.order) throw new Error("the order has no name");
    console.log(`billed ${channel} ${headers.order} ${digest(payload)}`);
  };
  const billing = Durable.create({ name: "billing", patterns: ["orders.*"], maxFailures: 3 });
  return reconnecting(() => consume(client, billing, charge));
}

function digest(payload: Uint8Array): string {
  return createHash("sha256").update(payload).digest("hex");
}

const address = process.env.PUBSUB_SERVER ?? "127.0.0.1:50051";
const plaintext = credentials.createInsecure();
const [service, channel, ...files] = process.argv.slice(2);

if (service === "order" && channel !== undefined && files.length > 0) {
  await order(new PubSubClient(address, plaintext), channel, files);
} else if (service === "cache") {
  await cache(new PubSubClient(address, plaintext, keepalive));
} else if (service === "bill") {
  await bill(new DurablesClient(address, plaintext, keepalive));
} else {
  console.error("usage: shop order CHANNEL FILE... | cache | bill");
  process.exitCode = 1;
}
