import { get } from "./calls.js";
import { meter } from "./charts.js";
import { card, el, link, name, pager, quiet, table } from "./dom.js";
import { count, moment, size } from "./format.js";

const known = (value, show) => (value === null ? "Not known" : show(value));

const GPU_FIELDS = [
  ["GPU", (gpu) => [name(gpu.name), gpu.is_mig && " (MIG)"]],
  ["Busy", (gpu) => known(gpu.busy, (busy) => [`${busy}%`, meter(busy, 100, 1)])],
  ["Memory", (gpu) => known(gpu.memory_used, (used) => [`${size(used)} of ${size(gpu.memory_total)}`, meter(used, gpu.memory_total, 2)])],
  ["Power", (gpu) => known(gpu.milliwatts, (power) => `${Math.round(power / 1000)} W`), "number"],
  ["Jobs", (gpu) => gpu.jobs.map(({ id }) => [link("jobs", { id }, id), " "]), "number"],
];

function node({ name: host, cache, gpus, is_silent: isSilent, heard_at: heardAt, gpu_problem: problem }) {
  return card(
    name(host),
    isSilent && el("p", { class: "warning" }, `It has not reported since ${moment(heardAt)}`),
    problem && el("p", { class: "warning" }, name(problem)),
    el("p", {}, `Cache: ${size(cache.used)} of ${size(cache.size)}, in ${count(cache.datasets)} dataset${cache.datasets === 1 ? "" : "s"}`),
    meter(cache.used, cache.size),
    table(GPU_FIELDS, gpus, "No GPUs"),
  );
}

export async function nodes(parameters) {
  const { nodes: found, next } = await get("nodes", { after: parameters.after, limit: 50 });
  return [el("h1", {}, "Nodes"), found.length ? found.map(node) : quiet("No node has reported"), pager("nodes", parameters, "after", next)];
}
