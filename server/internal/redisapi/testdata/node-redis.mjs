// The echoer of clients_test.go, in node-redis.
// @ts-check
import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { createClient } from "redis";

/**
 * @param {string} host
 * @param {number} port
 * @returns {Promise<void>}
 */
async function echo(host, port) {
  const publisher = await createClient({ url: `redis://${host}:${port}` }).connect();
  const subscriber = await publisher.duplicate().connect();
  const questions = new EventEmitter();
  const message = once(questions, "message");
  await subscriber.subscribe("question", (text) => questions.emit("message", text));
  await publisher.publish("answer", "ready");
  const [question] = await message;
  assert.deepEqual(await publisher.multi().publish("answer", question).exec(), [1]);
  await subscriber.unsubscribe();
  await Promise.all([publisher.close(), subscriber.close()]);
}

await echo(process.argv[2], Number(process.argv[3]));
