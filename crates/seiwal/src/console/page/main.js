// Keeps the page up to date.

import { showCharts } from "./charts.js";
import { showCluster } from "./cluster.js";
import { ask, byId } from "./dom.js";
import { openBrowser } from "./rows.js";
import { say, showVerdict } from "./verdict.js";

const REFRESH_MS = 1000;
/** The doctor asks the brokers about every partition. */
const DOCTOR_MS = 15_000;

/** @type {import("./verdict.js").Finding[]} */
let findings = [];

/** @type {(pause: number, work: () => Promise<void>) => Promise<never>} */
async function repeat(pause, work) {
  for (;;) {
    const isSeen = !document.hidden && !byId("page-cluster").hidden;
    if (isSeen) await work();
    await new Promise((resume) => setTimeout(resume, isSeen ? pause : 200));
  }
}

async function refresh() {
  try {
    const reading = await ask("cluster");
    showVerdict(reading.cluster, findings);
    showCluster(reading, findings);
    showCharts(reading.traffic, reading.bounds_us);
    byId("page-cluster").className = "";
  } catch (error) {
    say("fault", "This node tells nothing, so what follows is out of date", [{ level: "fault", text: String(error) }]);
    byId("page-cluster").className = "stale";
  }
}

async function consult() {
  findings = await ask("doctor").catch((error) => [{ subject: "Doctor", level: "warning", text: String(error) }]);
}

function turnPage() {
  const shown = location.hash === "#rows" ? "rows" : "cluster";
  for (const page of ["cluster", "rows"]) byId(`page-${page}`).hidden = page !== shown;
  for (const link of document.querySelectorAll("a")) link.ariaCurrent = link.hash === `#${shown}` ? "page" : null;
  if (shown === "rows") openBrowser();
}

addEventListener("hashchange", turnPage);
turnPage();
repeat(DOCTOR_MS, consult);
repeat(REFRESH_MS, refresh);
