import { showPlots } from "./plots.js";
import { fetchStatus } from "./status.js";
import { showTables } from "./tables.js";
import { find } from "./text.js";

const INTERVAL_MS = 1000;
const MAX_INTERVAL_MS = 10_000;
// Resting this many times as long as a request took keeps the page light on a large server.
const REST_FACTOR = 10;

const filter = /** @type {HTMLInputElement} */ (find("#filter"));
let wake = () => {};

/** @param {string} problem empty if there is none */
function showState(problem) {
  document.body.classList.toggle("stale", problem !== "");
  const text = problem ? `not updating: ${problem}` : "live";
  // A screen reader announces every assignment.
  if (find("#state").textContent !== text) {
    find("#state").textContent = text;
  }
}

async function refresh() {
  try {
    const status = await fetchStatus(filter.value);
    showPlots(status);
    showTables(status);
    showState("");
  } catch (error) {
    showState(error instanceof Error ? error.message : String(error));
  }
}

document.title = `pubsub · ${location.host}`;
find("#host").textContent = location.host;
filter.addEventListener("input", () => wake());
document.addEventListener("visibilitychange", () => wake());

for (;;) {
  const started = performance.now();
  const asked = filter.value;
  if (!document.hidden) {
    await refresh();
  }
  if (document.hidden || filter.value === asked) {
    const rest = Math.min(Math.max(INTERVAL_MS, REST_FACTOR * (performance.now() - started)), MAX_INTERVAL_MS);
    await new Promise((resolve) => {
      wake = () => resolve(undefined);
      setTimeout(resolve, rest);
    });
  }
}
