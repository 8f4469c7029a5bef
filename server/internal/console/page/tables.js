/** @import { Name, Peer, Status, Table } from "./status.js" */
import { bytes, element, exact, find, percent, visible } from "./text.js";

/** @param {Status} status */
export function showTables(status) {
  fill("#subscribers", status.subscribers, (s) => [
    ...peer(s), topics(s.topics), cell("number", bytes(s.buffered)), gauge(s.buffered / status.bufferLimit, true),
  ]);
  fill("#durables", status.durables, (d) => [
    cell("name", d.name),
    topics(d.topics),
    cell("quiet", d.dropOldest ? "drops the oldest" : "refuses publishes"),
    cell(d.consumers === 0 && d.backlog > 0 ? "number warn" : "number", exact(d.consumers)),
    cell("number", exact(d.backlog)),
    cell("number", bytes(d.bytes)),
    gauge(d.bytes / d.limit, !d.dropOldest),
  ]);
  fill("#channels", status.channels, named);
  fill("#patterns", status.patterns, named);
  fill("#cuts", status.cuts, (cut) => [
    cell("quiet", new Date(cut.milliseconds).toLocaleString([], { dateStyle: "short", timeStyle: "medium" })),
    ...peer(cut),
    cell("bad", cut.reason.replace("REASON_", "").replaceAll("_", " ").toLowerCase()),
    cell("detail", cut.detail),
  ]);
}

/**
 * @template Row
 * @param {string} section
 * @param {Table<Row>} table
 * @param {(row: Row) => HTMLElement[]} cells
 */
function fill(section, { rows, total }, cells) {
  find(`${section} .total`).textContent = rows.length < total ? `${rows.length} of ${exact(total)}` : exact(total);
  const body = find(`${section} tbody`);
  // Replacing the rows would take away a name that is being copied.
  const selection = getSelection();
  if (selection?.type === "Range" && body.contains(selection.anchorNode)) {
    return;
  }
  const none = cell("quiet", "None");
  none.setAttribute("colspan", String(document.querySelectorAll(`${section} th`).length));
  body.replaceChildren(...(rows.length > 0 ? rows.map(cells) : [[none]]).map((row) => element("tr", "", ...row)));
}

/**
 * @param {string} className
 * @param {string} text
 */
function cell(className, text) {
  const made = element("td", className, visible(text));
  made.title = visible(text);
  return made;
}

/** @param {Name} row */
function named({ name, subscribers }) {
  return [cell("name", name), cell("number", exact(subscribers))];
}

/** @param {Peer} row */
function peer({ client, user, address, protocol }) {
  return [cell("", client || "–"), cell("", user || "–"), cell("quiet", `${address} · ${protocol}`)];
}

/** @param {Table<string>} table */
function topics({ rows, total }) {
  const made = cell("name", rows.join(", "));
  if (total > rows.length) {
    made.prepend(element("span", "quiet", `${exact(total)}: `));
    made.append(", …");
  }
  return made;
}

/**
 * @param {number} share
 * @param {boolean} hurtsWhenFull
 */
function gauge(share, hurtsWhenFull) {
  const filled = element("span", "");
  filled.style.width = percent(Math.min(share, 1));
  const level = !hurtsWhenFull || share < 0.5 ? "" : share < 0.8 ? "warn" : "bad";
  return element("td", level, element("span", "bar", filled), percent(share));
}
