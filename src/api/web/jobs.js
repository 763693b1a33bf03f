import { get, getOnce } from "./calls.js";
import { columns, legend, span } from "./charts.js";
import { address, card, cards, el, figure, link, name, pager, quiet, table } from "./dom.js";
import { count, duration, moment, percent, size, sum } from "./format.js";

const PHASES = ["stage-in", "run", "write-back", "recall", "queued"];
const GRAVE = { "write-back-failed": "error", unreachable: "warning", "not-staged": "warning" };

const endOf = (phase) => Math.max(phase.ended_at ?? Date.now(), phase.began_at);
const state = (text) => el("span", { class: GRAVE[text] }, text);
const busy = (gpu) => (gpu.gpu_ms > gpu.unknown_ms ? percent(gpu.busy_ms, gpu.gpu_ms - gpu.unknown_ms) : "Not known");

function spans(timeline) {
  const first = Math.min(...timeline.map((phase) => phase.began_at));
  const whole = Math.max(...timeline.map(endOf)) - first;
  return timeline.map((phase) => span(phase.began_at - first, endOf(phase) - first, whole, PHASES.indexOf(phase.phase)));
}

function smallTimeline({ timeline }) {
  const title = timeline.map((phase) => `${phase.phase} ${duration(endOf(phase) - phase.began_at)}`).join(", ");
  return el("span", { class: "track", role: "img", title }, spans(timeline).map((track) => track.firstChild));
}

function timelineCard({ timeline }) {
  const tracks = spans(timeline);
  const row = (phase, i) =>
    el("div", { class: "phase" }, el("span", {}, phase.phase), tracks[i],
      el("span", { class: "number" }, duration(endOf(phase) - phase.began_at), phase.ended_at === null && " so far"));
  return card("Timeline", timeline.map(row), timeline.length > 0 && quiet(`From ${moment(timeline[0].began_at)}`));
}

function samples({ node, points }) {
  const rate = ([ms, , bytes]) => (1000 * bytes) / ms;
  const peak = Math.max(...points.map(rate));
  const steps = (value, text) => points.map((point) => ({ width: point[0] / 1000, values: [value(point)], title: text(value(point)) }));
  return card(
    ["GPUs on ", name(node)],
    quiet("Busy, of 100% (estimate)"),
    columns(steps((point) => point[1] ?? 0, (value) => `${value}%`), { top: 100, low: true, firstSeries: 1, label: "How busy, over time" }),
    quiet(`Reading and writing, at most ${size(peak)}/s`),
    columns(steps(rate, (value) => `${size(value)}/s`), { top: peak, low: true, label: "Reading and writing, over time" }),
  );
}

function figures({ cache, gpu }) {
  return cards(
    cache?.files > 0 && figure("Cache hits", percent(cache.hit_files, cache.files),
      quiet(`${count(cache.hit_files)} of ${count(cache.files)} files, ${size(cache.hit_bytes)} of ${size(cache.bytes)}`)),
    gpu && figure("Waiting for staging", duration(gpu.wait_ms), quiet(`summed over ${gpu.gpus} GPU${gpu.gpus === 1 ? "" : "s"}`)),
    gpu?.gpu_ms > 0 && [
      figure("GPUs busy (estimate)", busy(gpu), quiet(`of ${duration(gpu.gpu_ms)}; at most ${size(gpu.peak_memory)} of memory`)),
      figure("Idle during I/O (estimate)", duration(gpu.idle_io_ms), quiet(`read ${size(gpu.read_bytes)}, wrote ${size(gpu.written_bytes)}`)),
    ],
  );
}

function pathsCard(heading, { paths, warnings = [], failure, error }) {
  const fields = [
    ["Path", (path) => name(path.path)],
    ["Mode", (path) => path.mode],
    ["Size", (path) => size(path.bytes ?? 0), "number"],
    ["Copied", (path) => size(path.copied_bytes ?? 0), "number"],
    ["Written back", (path) => size(path.written_bytes ?? 0), "number"],
  ];
  return card(
    heading,
    table(fields, paths, "No paths"),
    warnings.map((text) => el("p", { class: "warning" }, "Warning: ", name(text))),
    [failure, error].filter(Boolean).map((text) => el("p", { class: "error" }, "Error: ", name(text))),
  );
}

function ticketCard(heading, ticket) {
  return ticket && card(heading,
    el("p", {}, `${ticket.state}: ${count(ticket.files_done)} of ${count(ticket.files)} files, ${size(ticket.bytes_done)} of ${size(ticket.bytes)}`,
      ticket.estimate_ms !== null && `; about ${duration(ticket.estimate_ms)} more (estimate)`),
    ticket.error && el("p", { class: "error" }, name(ticket.error)));
}

const run = (job) => [
  el("div", { class: "row" }, el("h1", {}, `Job ${job.id} `, name(job.name)),
    el("span", {}, name(job.user), `, run ${job.restarts + 1}: `, state(job.state))),
  figures(job),
  timelineCard(job),
  ticketCard("Recall", job.recall),
  ticketCard("Archiving its output", job.archive),
  job.gpu && cards(job.gpu.samples.map(samples)),
  job.nodes.map((node) => pathsCard(["On ", name(node.name), ": ", state(node.state)], node)),
  job.nodes.length === 0 && job.paths.length > 0 && pathsCard("Directives", job),
];

async function ranking() {
  const ranks = await getOnce("reports/gpu", { limit: 25 });
  const times = [
    ["GPU time", (rank) => duration(rank.gpu_ms), "number"],
    ["Busy", busy, "number"],
    ["Idle during I/O", (rank) => duration(rank.idle_io_ms), "number"],
    ["Waiting for staging", (rank) => duration(rank.wait_ms), "number"],
  ];
  const user = ["User", (rank) => name(rank.user), "short"];
  const job = ["Job", (rank) => link("jobs", { id: rank.id }, `${rank.id} `, name(rank.name))];
  const none = "No GPU was seen to wait for data";
  return [
    el("h1", {}, "Whom staging would help"),
    quiet(`Since ${moment(ranks.since)}. All but the wait for staging are estimates, from samples.`),
    card("Jobs", table([job, user, ["Directives", (rank) => (rank.has_directives ? "yes" : "no")], ...times], ranks.jobs, none)),
    card("Users", table([user, ["Jobs", (rank) => count(rank.jobs), "number"], ...times], ranks.users, none)),
  ];
}

function finder() {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = address("jobs", { id: event.target.elements.job.value.trim() });
  };
  return el("form", { onsubmit }, el("label", {}, "Job id", el("input", { name: "job", inputmode: "numeric" })), el("button", {}, "Show"));
}

async function list(parameters) {
  const { jobs: found, next } = await get("jobs", { before: parameters.before, quiet: 1 });
  const total = (key) => (job) => size(sum(job.nodes.flatMap((node) => node.paths), (path) => path[key]));
  const fields = [
    ["Job", (job) => link("jobs", { id: job.id }, `${job.id} `, name(job.name))],
    ["User", (job) => name(job.user), "short"],
    ["State", (job) => state(job.state), "short"],
    ["Timeline", smallTimeline],
    ["Copied", total("copied_bytes"), "number"],
    ["Written back", total("written_bytes"), "number"],
    ["Submitted", (job) => moment(job.created_at), "number"],
  ];
  return [
    el("div", { class: "row" }, el("h1", {}, "Jobs"), link("jobs", { rank: 1 }, "Whom staging would help"), finder()),
    card("With directives", table(fields, found.reverse(), "None"), found.length > 0 && legend(PHASES), pager("jobs", parameters, "before", next)),
  ];
}

export async function jobs(parameters) {
  if (parameters.id) return (await get(`jobs/${encodeURIComponent(parameters.id)}`)).jobs.reverse().map(run);
  return parameters.rank ? ranking() : list(parameters);
}
