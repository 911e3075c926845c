// What is wrong, worst first. `cluster` is what `seiwal status --json` prints.

import { byId, counted, element, list } from "./dom.js";

/** @typedef {import("./dom.js").Level} Level */
/** @typedef {{level: Level, text: string}} Remark */
/** @typedef {Remark & {subject: string}} Finding */

const MOST_SHOWN = 12;
const MOST_LAG_SECONDS = 60;
/** @type {Record<string, string>} */
const DANGERS = {
  exposed: "its replicas are not in the sites that its placement asks for",
  degraded: "its writes are kept in one site only",
  restoring: "some of its writes are still in one site only",
};

/** @type {(node: any) => boolean} */
export const isUp = (node) => ["live", "leaving"].includes(node.state);
/** @type {(replica: any) => boolean} */
export const isWell = (replica) => ["owner", "follower"].includes(replica.role) && !replica.fault;
/** @type {(levels: Level[]) => Level} */
export const worst = (levels) => (levels.includes("fault") ? "fault" : levels.includes("warning") ? "warning" : "fine");

/** @type {(link: any) => Level} */
export function levelOfLink(link) {
  if (link.state === "down") return "fault";
  return ["paused", "unknown"].includes(link.state) || link.seconds_behind > MOST_LAG_SECONDS ? "warning" : "fine";
}

/** @type {(feed: any) => Level} */
export function levelOfFeed(feed) {
  if (feed.state === "failing") return "fault";
  const isBehind = feed.ms_behind > MOST_LAG_SECONDS * 1000;
  return ["paused", "unknown"].includes(feed.state) || isBehind || feed.set_aside ? "warning" : "fine";
}

/** @type {(cluster: any, findings: Finding[]) => Generator<[Level, string]>} */
function* problems(cluster, findings) {
  if (cluster.lost_site) yield ["fault", `Site ${cluster.lost_site} was lost, and has not caught up`];
  for (const node of cluster.nodes) if (!isUp(node)) yield ["fault", `Node ${node.address} does not answer`];
  for (const { table, owner, replicas, protection, set_aside } of cluster.shards) {
    if (!owner) yield ["fault", `A shard of table ${table} has no owner, so its rows are out of reach`];
    for (const replica of replicas) {
      if (replica.fault) yield ["fault", `${replica.node}: ${replica.fault}`];
      else if (replica.is_assigned && !isWell(replica)) yield ["warning", `Table ${table} lacks a replica on ${replica.node}`];
    }
    if (protection in DANGERS) yield ["warning", `Table ${table} is ${protection}: ${DANGERS[protection]}`];
    if (set_aside) yield ["warning", `Table ${table} has set writes aside; see: seiwal log rejects ${table}`];
  }
  const cause = (/** @type {any} */ one) => (one.fault ? `: ${one.fault}` : "");
  for (const link of cluster.links) {
    const lag = `${link.seconds_behind.toFixed(0)} s behind`;
    yield [levelOfLink(link), `Link ${link.link} of table ${link.table} is ${link.state}, ${lag}${cause(link)}`];
  }
  for (const feed of cluster.feeds) {
    const lag = `${(feed.ms_behind / 1000).toFixed(0)} s behind, with ${counted(feed.set_aside, "row")} set aside`;
    yield [levelOfFeed(feed), `Feed ${feed.name} is ${feed.state}, ${lag}${cause(feed)}`];
  }
  for (const { level, text } of advice(findings)) if (level === "fault") yield [level, text];
}

/**
 * The nodes are known better from the status, and the loss of a site has its place on the map.
 * @type {(findings: Finding[]) => Remark[]}
 */
export const advice = (findings) =>
  findings
    .filter(({ subject, level }) => level !== "fine" && subject !== "Nodes" && !subject.startsWith("Losing"))
    .map(({ subject, level, text }) => ({ level, text: `${subject}: ${text}` }));

/** @type {(level: Level, title: string, remarks: Remark[]) => void} */
export function say(level, title, remarks) {
  const made = [element("h2", "", title), list(remarks)];
  // A screen reader would otherwise repeat it every second.
  if (byId("verdict").textContent !== made.map((one) => one.textContent).join("")) byId("verdict").replaceChildren(...made);
  byId("verdict").className = level;
  document.title = `${title} · Seiwal`;
}

/** @type {(cluster: any, findings: Finding[]) => void} */
export function showVerdict(cluster, findings) {
  const levels = new Map(problems(cluster, findings).map(([level, text]) => [text, level]));
  const of = (/** @type {Level} */ wanted) => [...levels].filter(([, level]) => level === wanted).map(([text, level]) => ({ level, text }));
  const [faults, warnings] = [of("fault"), of("warning")];
  const remarks = [...faults, ...warnings];
  const rest = remarks.splice(MOST_SHOWN);
  if (rest.length) remarks.push({ level: rest[0].level, text: `and ${rest.length} more` });
  const served = cluster.shards.every((/** @type {any} */ shard) => shard.owner) ? "Every table is served" : "Some rows are not served";
  const counts = [faults.length && counted(faults.length, "fault"), warnings.length && counted(warnings.length, "warning")];
  const title = remarks.length ? `${served}: ${counts.filter(Boolean).join(", ")}` : "All is well";
  say(worst(remarks.map((remark) => remark.level)), title, remarks);
}
