import { get, getOnce } from "./calls.js";
import { card, el, link, name, quiet, table } from "./dom.js";
import { count, duration, moment, size } from "./format.js";

const ENDS = { done: "Done", limit: "At its limit", low_mark: "At the low mark", failures: "Too many failures" };

const RUN_FIELDS = [
  ["Began", (run) => moment(run.began_at)],
  ["Took", (run) => duration(run.ended_at - run.began_at), "number"],
  ["Files", (run) => count(run.done), "number"],
  ["Data", (run) => size(run.bytes), "number"],
  ["Spared for jobs", (run) => count(run.claimed), "number"],
  ["Failed", (run) => el("span", { class: run.failed > 0 && "error" }, count(run.failed)), "number"],
  ["End", (run) => (run.error ? el("span", { class: "error" }, name(run.error)) : ENDS[run.end])],
];

const ACTION_FIELDS = [
  ["Path", (action) => name(action.path)],
  ["Rule", (action) => name(action.rule)],
  ["Action", (action) => action.action],
  ["Size", (action) => size(action.size), "number"],
];

async function dryRun(policy) {
  const run = await getOnce(`policies/${encodeURIComponent(policy)}/dry-run`);
  return [
    el("h1", {}, "Dry run of ", name(policy)),
    quiet("What it would do now, whatever its triggers say. Nothing has been changed."),
    card(`${run.end === "limit" ? "The first " : ""}${count(run.done)} actions, ${size(run.bytes)}`, table(ACTION_FIELDS, run.actions, "Nothing is due")),
  ];
}

const policyCard = ({ name: policy, triggers, runs }) =>
  el("section", {},
    el("div", { class: "row" }, el("h2", {}, name(policy)), link("policies", { dry: policy }, "Dry run")),
    triggers === 0 && quiet("It has no trigger, so it runs only by hand."),
    table(RUN_FIELDS, runs, "It has not run"));

export async function policies(parameters) {
  if (parameters.dry) return dryRun(parameters.dry);
  const { policies: found } = await get("policies");
  return [el("h1", {}, "Policies"), found.length ? found.map(policyCard) : quiet("None is configured")];
}
