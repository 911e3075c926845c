// The map and the lists. `cluster` is what `seiwal status --json` prints.

import { byId, counted, element, list, size, state, table, time } from "./dom.js";
import { advice, isUp, isWell, levelOfFeed, levelOfLink, worst } from "./verdict.js";

/** @typedef {import("./verdict.js").Remark} Remark */
/** @typedef {import("./verdict.js").Finding} Finding */

const MOST_TAKEOVERS = 20;

/**
 * What the doctor forecasts, and what no linked cluster has yet.
 * @type {(site: string, links: any[], isOnlySite: boolean, findings: Finding[]) => Remark[]}
 */
function costOfLosing(site, links, isOnlySite, findings) {
  /** @type {Remark[]} */
  const remarks = findings.filter((finding) => finding.subject === `Losing site ${site}`);
  if (!isOnlySite) return remarks;
  for (const link of links) {
    const lack = `the last ${link.seconds_behind.toFixed(1)} s of writes (${size(link.bytes_behind)})`;
    const text = `${link.table}: ${link.peer} ${link.bytes_behind ? `would lack ${lack}` : "has every write"}`;
    remarks.push({ level: link.bytes_behind ? "warning" : "fine", text });
  }
  if (!site) remarks.push({ level: "warning", text: `every ${links.length ? "other " : ""}table is only here, and in its checkpoints if any` });
  return remarks;
}

/** @type {(cluster: any, findings: Finding[]) => HTMLElement[]} */
function map(cluster, findings) {
  const sites = Map.groupBy(cluster.nodes, (/** @type {any} */ node) => node.site);
  const own = [...sites].map(([site, nodes]) => {
    const level = site === cluster.lost_site || !nodes.some(isUp) ? "fault" : nodes.every(isUp) ? "fine" : "warning";
    const boxes = nodes.map((node) => {
      const work = node.state === "live" ? `owns ${node.owned} of ${counted(node.replicas, "replica")}` : node.state;
      return element("div", "node", state(isUp(node) ? "fine" : "fault", node.address), element("span", "faint", work));
    });
    const remarks = costOfLosing(site, cluster.links, sites.size === 1, findings);
    const cost = element("div", "cost", element("b", "", "If it were lost now"), remarks.length ? list(remarks) : ": not known");
    return element("div", `site ${level}`, element("h3", "", site ? `Site ${site}` : "This site"), ...boxes, cost);
  });
  const linked = [...Map.groupBy(cluster.links, (/** @type {any} */ link) => link.peer)].map(([peer, links]) => {
    const describe = (/** @type {any} */ link) => ({
      level: levelOfLink(link),
      text: `${link.table}: ${link.mode}, home ${link.home}, ${link.state}, ${link.seconds_behind.toFixed(1)} s behind`,
    });
    const title = element("h3", "", `⇄ ${links[0].link}`);
    return element("div", `site linked ${worst(links.map(levelOfLink))}`, title, element("div", "node", peer), list(links.map(describe)));
  });
  return [...own, ...linked];
}

/** @type {(shards: any[], sizes: Record<string, number>) => HTMLElement} */
function shardList(shards, sizes) {
  const rows = shards.map((shard, at) => {
    const others = shard.replicas.filter((/** @type {any} */ replica) => replica.node !== shard.owner);
    const describe = (/** @type {any} */ one) =>
      element("div", "", isWell(one) ? state("fine", `${one.node}, ${counted(one.lag, "record")} behind`) : state("warning", `${one.node}, ${one.role}`));
    return [
      element("b", "", shards[at - 1]?.table === shard.table ? "" : shard.table),
      element("code", "", `${shard.start || "start"} → ${shard.end || "end"}`),
      shard.owner ? state("fine", shard.owner) : state("fault", "none"),
      others.length ? element("div", "", ...others.map(describe)) : "none",
      shard.id in sizes ? size(sizes[shard.id]) : "–",
      size(Math.max(0, ...shard.replicas.map((/** @type {any} */ replica) => replica.backlog_bytes))),
      shard.placement === "none" ? "–" : `${shard.placement}, ${shard.protection}`,
    ];
  });
  return table(["Table", "Rows", "Owner", "Other replicas", "On disk", "Not flushed", "Placement"], rows, "There are no tables.");
}

/** @type {(feeds: any[]) => HTMLElement} */
function feedList(feeds) {
  const rows = feeds.map((feed) => {
    const lag = `${(feed.ms_behind / 1000).toFixed(1)} s, ${size(feed.bytes_behind)}`;
    return [feed.name, feed.table, feed.sink, state(levelOfFeed(feed), feed.state), lag, String(feed.set_aside), element("code", "", feed.url)];
  });
  return table(["Feed", "Table", "Sink", "State", "Behind", "Set aside", "To"], rows, "There are no feeds.");
}

/** @type {(takeovers: any[], nodes: any[]) => HTMLElement} */
function takeoverList(takeovers, nodes) {
  const address = (/** @type {string} */ id) => nodes.find((node) => node.id === id)?.address ?? id;
  const latest = takeovers.toSorted((one, other) => other.time_ms - one.time_ms).slice(0, MOST_TAKEOVERS);
  const rows = latest.map((one) => {
    const kind = one.was_handed_over ? state("fine", "handover") : state("warning", "failover");
    return [element("time", "", time(one.time_ms)), kind, one.table, element("code", "", one.shard), address(one.from), address(one.to)];
  });
  return table(["When", "Kind", "Table", "Shard", "From", "To"], rows, "The nodes that are running have seen none.");
}

/** @type {(reading: any, findings: Finding[]) => void} */
export function showCluster({ cluster, version, sizes, takeovers }, findings) {
  byId("about").textContent = `version ${version}, cluster ${cluster.id}`;
  const parts = {
    map: map(cluster, findings),
    shards: [shardList(cluster.shards, sizes)],
    advice: [advice(findings).length ? list(advice(findings)) : element("span", "faint", "There is none.")],
    feeds: [feedList(cluster.feeds)],
    takeovers: [takeoverList(takeovers, cluster.nodes)],
  };
  for (const [id, made] of Object.entries(parts)) {
    // Text that has not changed can be selected and copied.
    const old = [...byId(id).children];
    if (old.length !== made.length || made.some((one, at) => !one.isEqualNode(old[at]))) byId(id).replaceChildren(...made);
  }
}
