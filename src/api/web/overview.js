import { get } from "./calls.js";
import { columns, legend, meter } from "./charts.js";
import { address, card, cards, el, figure, name, quiet } from "./dom.js";
import { count, duration, moment, percent, size, sum } from "./format.js";

const TIERS = { node_caches: "Node caches", file_system: "File system", archive: "Archive" };
const WAYS = { staged: "Staged", written_back: "Written back", archived: "Archived", restored: "Restored" };
const PERIODS = [[1, "Hour"], [24, "Day"], [168, "Week"], [720, "30 days"]];

function tier({ name: key, used, capacity }) {
  if (used === null) return figure(TIERS[key], "Not known");
  if (capacity === null) return figure(TIERS[key], size(used), quiet("of files that have a copy there"));
  return figure(TIERS[key], percent(used, capacity), meter(used, capacity), quiet(`${size(used)} of ${size(capacity)}`));
}

function starts({ jobs, starts: all, hits }) {
  const states = Object.entries(jobs).filter(([, number]) => number > 0);
  return figure(
    "Starts with nothing to copy",
    `${count(hits)} of ${count(all)}`,
    meter(hits, all, 1),
    quiet(states.map(([state, number]) => `${count(number)} ${state}`).join(", ") || "No job has directives now"),
  );
}

function trafficCard(traffic, hours) {
  const ways = Object.keys(WAYS);
  const steps = traffic.staged.map((_, i) => {
    const values = ways.map((way) => traffic[way][i]);
    const parts = ways.map((way) => `${WAYS[way]}: ${size(traffic[way][i])}`);
    return { width: 1, values, title: [moment(traffic.began_at + i * traffic.step_ms), ...parts].join("\n") };
  });
  const top = Math.max(...steps.map((step) => sum(step.values)));
  const choice = ([span, text]) => el("a", { href: address("overview", { hours: span }), "aria-current": span === hours && "true" }, text);
  return el(
    "section",
    {},
    el("div", { class: "row" }, el("h2", {}, "Traffic"), el("div", { class: "choices" }, PERIODS.map(choice))),
    quiet(top > 0 ? `At most ${size(top)} in ${duration(traffic.step_ms)}` : "Nothing has moved in this time"),
    columns(steps, { top, label: "Traffic over time" }),
    el("div", { class: "row quiet" }, el("span", {}, moment(traffic.began_at)), el("span", {}, "now")),
    legend(ways.map((way) => `${WAYS[way]} ${size(sum(traffic[way]))}`)),
  );
}

const alert = ({ severity, text, fix }) =>
  el("p", {}, el("strong", { class: severity }, severity === "error" ? "Error: " : "Warning: "), name(text),
    el("span", { class: "quiet" }, ` — ${fix}`));

export async function overview(parameters) {
  const hours = Number(parameters.hours) || 1;
  const { tiers, traffic, alerts, status } = await get("overview", { hours });
  return [
    el("h1", {}, "Overview"),
    cards(tiers.map(tier), starts(status)),
    card("Alerts", alerts.length ? alerts.map(alert) : quiet("None")),
    trafficCard(traffic, hours),
  ];
}
