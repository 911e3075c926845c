// The two charts, from the differences between the nodes' counts.

import { byId, element } from "./dom.js";

/** @typedef {{node: string, clock_ms: number, buckets: number[], reads: number, writes: number}} Traffic */
/** @typedef {{at: number, values: number[]}} Point */

const [WIDTH, HEIGHT, LEFT, BOTTOM, TOP] = [580, 160, 58, 20, 8];
const MOST_SPAN_MS = 300_000;

/** @type {Traffic[]} */
let earlier = [];
/** @type {[Point[], Point[]]} */
const [rates, times] = [[], []];

/** @type {(tag: string, attributes: Record<string, string | number>, text?: string) => SVGElement} */
function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}

/** @type {(id: string, names: string[], points: Point[], show: (value: number) => string) => void} */
function draw(id, names, points, show) {
  const now = Date.now();
  while (points.length && points[0].at < now - MOST_SPAN_MS) points.shift();
  const span = Math.max(20_000, now - (points[0]?.at ?? now));
  const most = Math.max(0, ...points.flatMap((point) => point.values).filter(Number.isFinite)) || 1;
  const unit = 10 ** Math.floor(Math.log10(most));
  const top = Math.ceil(most / unit) * unit;
  const x = (/** @type {number} */ at) => WIDTH - 2 - ((now - at) / span) * (WIDTH - 2 - LEFT);
  const y = (/** @type {number} */ value) => TOP + (1 - value / top) * (HEIGHT - BOTTOM - TOP);
  const chart = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": names.join(" and ") });
  for (const value of [0, top / 2, top]) {
    chart.append(
      shape("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
      shape("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, show(value)),
    );
  }
  chart.append(
    shape("text", { x: LEFT, y: HEIGHT - 4 }, `${Math.round(span / 1000)} s ago`),
    shape("text", { x: WIDTH, y: HEIGHT - 4, "text-anchor": "end" }, "now"),
  );
  const legend = element("div", "legend");
  names.forEach((name, series) => {
    const has = (/** @type {number} */ at) => Number.isFinite(points[at]?.values[series]);
    const steps = points.map(({ at, values }, i) => (has(i) ? `${has(i - 1) ? "L" : "M"}${x(at)},${y(values[series])}h0` : ""));
    chart.append(shape("path", { class: `series-${series}`, d: steps.join("") }));
    const latest = has(points.length - 1) ? show(points[points.length - 1].values[series]) : "no calls";
    legend.append(element("span", `state series-${series}`, `${name}: ${latest}`));
  });
  byId(id).replaceChildren(legend, chart);
}

/**
 * The time that this share of calls kept to, within its class. Not a number if there were none.
 * @type {(buckets: number[], bounds: number[], share: number) => number}
 */
function quantile(buckets, bounds, share) {
  let rank = share * buckets.reduce((sum, count) => sum + count, 0);
  for (const [at, count] of buckets.entries()) {
    const low = bounds[at - 1] ?? 0;
    if (count > 0 && rank <= count) return low + (((bounds[at] ?? low) - low) * rank) / count;
    rank -= count;
  }
  return NaN;
}

/** @type {(traffic: Traffic[], bounds: number[]) => void} */
export function showCharts(traffic, bounds) {
  const [at, rate, buckets] = [Date.now(), [0, 0], [...bounds, 0].fill(0)];
  for (const now of traffic) {
    const before = earlier.find((one) => one.node === now.node);
    if (!before || now.clock_ms <= before.clock_ms) continue;
    // A node that has restarted counts from zero again.
    const seconds = (now.clock_ms - before.clock_ms) / 1000;
    rate[0] += Math.max(0, now.reads - before.reads) / seconds;
    rate[1] += Math.max(0, now.writes - before.writes) / seconds;
    now.buckets.forEach((count, i) => (buckets[i] += Math.max(0, count - before.buckets[i])));
  }
  if (earlier.length) {
    rates.push({ at, values: rate });
    times.push({ at, values: [0.5, 0.99].map((share) => quantile(buckets, bounds, share) / 1000) });
  }
  earlier = traffic;
  const { format } = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  draw("throughput", ["read", "written"], rates, format);
  draw("latency", ["median", "99th percentile"], times, (ms) => `${format(ms)} ms`);
}
