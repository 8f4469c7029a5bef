/** @import { Status } from "./status.js" */
import { brief, bytes, element, find, percent } from "./text.js";

const HISTORY_MS = 5 * 60_000;

/**
 * @typedef {object} Plot
 * @property {string} title
 * @property {(status: Status) => number} read
 * @property {(value: number) => string} format
 * @property {boolean} [isCounter] whether to plot its rise in a second
 * @property {boolean} [isTrouble] whether anything above zero needs attention
 */

/** @param {number} rate */
const perSecond = (rate) => `${brief(rate)}/s`;

/** @type {Plot[]} */
const PLOTS = [
  { title: "Published", read: (s) => s.published, format: perSecond, isCounter: true },
  { title: "Delivered", read: (s) => s.deliveries, format: perSecond, isCounter: true },
  { title: "Heard by nobody", read: (s) => s.unheard, format: perSecond, isCounter: true },
  { title: "Refused", read: (s) => s.refused, format: perSecond, isCounter: true, isTrouble: true },
  { title: "Subscribers", read: (s) => s.subscribers.total, format: brief },
  { title: "Buffered", read: (s) => s.buffered, format: bytes },
  { title: "Durable backlog", read: (s) => s.backlog, format: brief },
  { title: "Time spent pacing", read: (s) => s.pacedSeconds, format: percent, isCounter: true, isTrouble: true },
];

/** @type {{milliseconds: number, values: number[]}[]} */
let history = [];

/**
 * Adds a status to the plots.
 * @param {Status} status
 */
export function showPlots(status) {
  const { milliseconds } = status;
  history = history.filter((past) => past.milliseconds < milliseconds && past.milliseconds >= milliseconds - HISTORY_MS);
  history.push({ milliseconds, values: PLOTS.map((plot) => plot.read(status)) });
  find("#plots").replaceChildren(...PLOTS.map((plot, index) => figure(plot, series(plot, index))));
}

/**
 * @param {Plot} plot
 * @param {number} index
 */
function series(plot, index) {
  const points = history.map((past) => ({ seconds: past.milliseconds / 1000, value: past.values[index] }));
  if (!plot.isCounter) {
    return points;
  }
  // A counter falls only when the server restarts.
  return points.slice(1).map(({ seconds, value }, before) => ({
    seconds,
    value: Math.max(0, value - points[before].value) / (seconds - points[before].seconds),
  }));
}

/**
 * @param {Plot} plot
 * @param {{seconds: number, value: number}[]} points
 */
function figure(plot, points) {
  const last = points.at(-1);
  const peak = Math.max(0, ...points.map((point) => point.value));
  const span = last ? last.seconds - points[0].seconds : 0;
  const line = points.map(({ seconds, value }) => `${(seconds - points[0].seconds) / (span || 1)},${1 - value / (peak || 1)}`).join(" ");
  const drawing = shape("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" });
  drawing.append(shape("polygon", { points: span ? `0,1 ${line} 1,1` : "" }), shape("polyline", { points: line }));
  return element("figure", plot.isTrouble && peak > 0 ? "trouble" : "",
    element("figcaption", "", plot.title, element("b", "", last ? plot.format(last.value) : "–")),
    drawing,
    element("small", "", `peak ${plot.format(peak)} in the last ${Math.round(span)} s`));
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    made.setAttribute(name, value);
  }
  return made;
}
