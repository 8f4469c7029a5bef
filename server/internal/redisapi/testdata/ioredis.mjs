// The echoer of clients_test.go, in ioredis.
// @ts-check
import assert from "node:assert/strict";
import { once } from "node:events";
import { Redis } from "ioredis";

/**
 * @param {string} host
 * @param {number} port
 * @returns {Promise<void>}
 */
async function echo(host, port) {
  const publisher = new Redis(port, host);
  const subscriber = publisher.duplicate();
  const message = once(subscriber, "message");
  await subscriber.subscribe("question");
  await publisher.publish("answer", "ready");
  const [, question] = await message;
  assert.deepEqual(await publisher.multi().publish("answer", question).exec(), [[null, 1]]);
  await Promise.all([publisher.quit(), subscriber.quit()]);
}

await echo(process.argv[2], Number(process.argv[3]));
