// Publishing in batches, subscribing and consuming, on the generated stubs.

import { Readable, type Writable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { type ChannelOptions, Metadata, type ServiceError, status } from "@grpc/grpc-js";
import {
  ConsumeRequest,
  type ConsumeResponse,
  type Durable,
  type DurablesClient,
} from "../gen/pubsub/v1/durables.js";
import {
  type Message,
  type PublishRequest,
  type PublishStreamRequest,
  type PublishStreamResponse,
  type PubSubClient,
  SubscribeRequest,
  type SubscribeResponse,
} from "../gen/pubsub/v1/pubsub.js";

/** Pings notice a server that has vanished. */
export const keepalive: ChannelOptions = { "grpc.keepalive_time_ms": 30_000 };

/** For a busy subscriber, which would wait on Node's default window of 64 KiB. */
export const wideWindow: ChannelOptions = { "grpc-node.flow_control_window": 1 << 20 };

const batchBytes = 64 << 10;

const passingReasons = new Set([
  "REASON_LIMIT_REACHED",
  "REASON_SHUTTING_DOWN",
  "REASON_SLOW_CONSUMER",
  "REASON_UNAVAILABLE",
]);

/**
 * Publishes in order, without waiting between batches, and returns the sum of receivers.
 * A refused message does not stop the others. The first is thrown at the end.
 */
export async function publishAll(
  client: PubSubClient,
  messages: Iterable<PublishRequest>,
): Promise<number> {
  let receivers = 0;
  let refusal: string | undefined;
  const call = client.publishStream();
  const requests = Readable.from(batches(messages)).on("error", (error) => call.destroy(error));
  requests.pipe(call as Writable);
  try {
    for await (const response of call as AsyncIterable<PublishStreamResponse>) {
      for (const count of response.receivers) receivers += count;
      refusal ??= response.failures[0]?.detail;
    }
  } finally {
    requests.destroy();
    call.cancel();
  }
  if (refusal !== undefined) throw new Error(refusal);
  return receivers;
}

function* batches(messages: Iterable<PublishRequest>): Generator<PublishStreamRequest> {
  let batch: PublishRequest[] = [];
  let size = 0; // an estimate, which is enough this far below a request's 4 MiB
  for (const message of messages) {
    batch.push(message);
    size += message.channel.length + message.payload.length + message.text.length;
    for (const name in message.headers) size += name.length + (message.headers[name]?.length ?? 0);
    if (size >= batchBytes) {
      yield { messages: batch };
      batch = [];
      size = 0;
    }
  }
  if (batch.length > 0) yield { messages: batch };
}

export interface Subscriber {
  channels: string[];
  patterns: string[];
  /** No message is missed from this call until the stream ends. */
  onReady(): void;
  onMessage(message: Message): void;
}

/** Reads one stream until it ends. */
export async function subscribe(client: PubSubClient, subscriber: Subscriber): Promise<void> {
  const { channels, patterns } = subscriber;
  const call = client.subscribe(new Metadata({ waitForReady: true }));
  try {
    if (channels.length > 0) call.write(SubscribeRequest.create({ subscribe: { channels } }));
    if (patterns.length > 0) call.write(SubscribeRequest.create({ psubscribe: { patterns } }));
    let unconfirmed = channels.length + patterns.length;
    for await (const response of call as AsyncIterable<SubscribeResponse>) {
      for (const event of response.events) {
        const message = event.message ?? event.pmessage;
        if (message) subscriber.onMessage(message);
        else if (event.rejected) throw new Error(event.rejected.detail);
        else if ((event.subscribe || event.psubscribe) && --unconfirmed === 0) subscriber.onReady();
      }
    }
  } finally {
    call.cancel();
  }
}

/** Reads a durable until the stream ends. A message comes again if handle throws. */
export async function consume(
  client: DurablesClient,
  durable: Durable,
  handle: (message: Message) => Promise<void>,
): Promise<void> {
  const call = client.consume(new Metadata({ waitForReady: true }));
  try {
    call.write(ConsumeRequest.create({ attach: { durable } }));
    for await (const response of call as AsyncIterable<ConsumeResponse>) {
      if (response.attached) console.error(`attached to ${durable.name}`);
      if (response.dropped > 0) {
        console.error(`a full durable dropped its oldest messages: ${response.dropped}`);
      }
      const handled: number[] = [];
      const failed: number[] = [];
      for (const { sequence, attempt, message } of response.deliveries) {
        try {
          if (message) await handle(message);
          handled.push(sequence);
        } catch (error) {
          console.error(`attempt ${attempt} failed: ${error}`);
          failed.push(sequence);
        }
      }
      if (handled.length > 0) call.write({ ack: { sequences: handled } });
      if (failed.length > 0) call.write({ nack: { sequences: failed, delay: undefined } });
    }
  } finally {
    call.cancel();
  }
}

/** Runs stream again whenever it ends for a reason that will pass. */
export async function reconnecting(stream: () => Promise<void>): Promise<never> {
  for (;;) {
    try {
      await stream();
    } catch (error) {
      if (!isServiceError(error)) throw error;
      // A stream that ends with no reason has lost its connection.
      const reason = error.metadata.get("pubsub-reason")[0]?.toString();
      if (reason !== undefined && !passingReasons.has(reason)) throw error;
      console.error(`stream ended (${reason ?? status[error.code]}): ${error.details}`);
    }
    // While the server is away, waitForReady adds gRPC's own growing backoff.
    await setTimeout(250 + 500 * Math.random());
  }
}

function isServiceError(error: unknown): error is ServiceError {
  return error instanceof Error && "metadata" in error && error.metadata instanceof Metadata;
}
