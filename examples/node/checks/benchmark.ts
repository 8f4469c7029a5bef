// The Node client of pubsub-bench's stubs suite, which describes the arguments.

import { createInterface } from "node:readline";
import { credentials } from "@grpc/grpc-js";
import { Redis } from "ioredis";
import { type PublishRequest, PubSubClient } from "../gen/pubsub/v1/pubsub.js";
import { publishAll, subscribe, wideWindow } from "../src/bus.js";

const [server, role, address = "", channel = ""] = process.argv.slice(2);
const size = Number(process.argv[6]);
const stride = Number(process.argv[7]);
let arrived = 0;

function report(): void {
  process.stdout.write(`${arrived}\n`);
}

function check(payload: Uint8Array): void {
  if (payload.length !== size || readNumber(payload) !== arrived) {
    throw new Error(`message ${arrived} was lost, repeated or damaged`);
  }
  if (++arrived % stride === 0) report();
}

function readNumber(payload: Uint8Array): number {
  let number = 0;
  for (let i = 5; i >= 0; i--) number = number * 256 + (payload[i] ?? 0);
  return number;
}

function makePayload(number: number): Buffer {
  const payload = Buffer.allocUnsafe(size).fill(0);
  payload.writeUIntLE(number, 0, 6);
  return payload;
}

async function* runs(): AsyncGenerator<[first: number, end: number]> {
  report();
  for await (const line of createInterface(process.stdin)) {
    const [first, end] = line.split(" ");
    yield [Number(first), Number(end)];
  }
}

function* messages(first: number, end: number): Generator<PublishRequest> {
  for (let number = first; number < end; number++) {
    yield { channel, payload: makePayload(number), headers: {}, text: "" };
  }
}

async function useStubs(): Promise<void> {
  const client = new PubSubClient(address, credentials.createInsecure(), wideWindow);
  if (role === "subscribe") {
    return subscribe(client, {
      channels: [channel],
      patterns: [],
      onReady: report,
      onMessage: (message) => check(message.payload),
    });
  }
  for await (const run of runs()) await publishAll(client, messages(...run));
}

async function useRedis(): Promise<void> {
  const client = new Redis(`redis://${address}`);
  if (role === "subscribe") {
    client.on("messageBuffer", (_: Buffer, payload: Buffer) => check(payload));
    await client.subscribe(channel);
    return report();
  }
  const batch = 256;
  let flying: Promise<unknown> | undefined;
  for await (const [first, end] of runs()) {
    for (let number = first; number < end; ) {
      const pipeline = client.pipeline();
      const last = Math.min(number + batch, end);
      while (number < last) pipeline.publish(channel, makePayload(number++));
      const previous = flying; // one pipeline is on its way while the next is gathered
      flying = pipeline.exec();
      await previous;
    }
  }
}

await (server === "pubsub" ? useStubs() : useRedis());
