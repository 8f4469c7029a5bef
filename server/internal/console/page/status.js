// The server's status, as status.go writes it.

/**
 * @template Row
 * @typedef {{rows: Row[], total: number}} Table
 */

/**
 * @typedef {{name: string, subscribers: number}} Name
 * @typedef {{client: string, user: string, address: string, protocol: string}} Peer
 * @typedef {Peer & {topics: Table<string>, buffered: number}} Subscriber
 * @typedef {Peer & {milliseconds: number, reason: string, detail: string}} Cut
 * @typedef {{name: string, topics: Table<string>, consumers: number, backlog: number,
 *   bytes: number, limit: number, dropOldest: boolean}} Durable
 * @typedef {{milliseconds: number, published: number, deliveries: number, unheard: number, refused: number,
 *   pacedSeconds: number, backlog: number, buffered: number, bufferLimit: number,
 *   channels: Table<Name>, patterns: Table<Name>, subscribers: Table<Subscriber>,
 *   durables: Table<Durable>, cuts: Table<Cut>}} Status
 */

const TIMEOUT_MS = 10_000;

/**
 * @param {string} filter
 * @returns {Promise<Status>}
 */
export async function fetchStatus(filter) {
  // fetch refuses a relative URL if the page's own has a password in it.
  const url = new URL("status.json", location.origin + location.pathname);
  url.searchParams.set("filter", filter);
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) {
    throw new Error(await response.text());
  }
  return response.json();
}
