import { get, getOnce } from "./calls.js";
import { meter } from "./charts.js";
import { card, cards, el, link, name, pager, quiet, table } from "./dom.js";
import { count, moment, size, sum } from "./format.js";

const SUMS = { states: "By state", ages: "By age", sizes: "By size", users: "By user" };

function trail(root, path) {
  const parts = path ? path.split("/") : [];
  const step = (part, i) => [" / ", link("space", { path: parts.slice(0, i + 1).join("/") }, name(part))];
  return el("h1", {}, link("space", {}, name(root)), parts.map(step));
}

function sumsCard(heading, groups, series) {
  const whole = sum(groups, (group) => group.bytes);
  const row = (group) => [
    el("div", { class: "row", title: `${count(group.entries)} entries` }, name(group.name), el("span", {}, size(group.bytes))),
    meter(group.bytes, whole, series),
  ];
  const rows = groups.filter((group) => group.entries > 0).slice(0, 10).map(row);
  return card(heading, rows.length ? rows : quiet("Nothing"));
}

function entryFields(path, entries) {
  const largest = Math.max(...entries.map((entry) => entry.bytes));
  const inside = (entry) => link("space", { path: path ? `${path}/${entry.name}` : entry.name }, name(entry.name), "/");
  return [
    ["Name", (entry) => (entry.is_directory ? inside(entry) : name(entry.name))],
    ["User", (entry) => name(entry.user), "short"],
    ["State", (entry) => entry.state ?? (entry.is_directory && `${count(entry.entries)} below`), "short"],
    ["Share", (entry) => meter(entry.bytes, largest)],
    ["Size", (entry) => [size(entry.bytes), entry.linked > 0 && " + links"], "number"],
    ["On disk", (entry) => size(entry.disk_bytes), "number"],
    ["Modified", (entry) => moment(entry.mtime), "number"],
  ];
}

export async function space(parameters, session) {
  const { path, after, wait } = parameters;
  const [listing, sums] = await Promise.all([
    get("space", { path, after, limit: 200 }),
    wait ? getOnce("space/sums", { path, wait }) : get("space/sums", { path }),
  ]);
  const kinds = Object.entries(SUMS).filter(([key]) => key !== "users" || session.is_privileged);
  const entries = listing.entries.sort((a, b) => b.bytes - a.bytes);
  return [
    trail(listing.root, listing.path),
    cards(kinds.map(([key, heading], i) => sums[key] && sumsCard(heading, sums[key], i))),
    kinds.some(([key]) => !sums[key]) &&
      el("p", {}, link("space", { ...parameters, wait: 1 }, "Sum up by state, age and size"), ", which reads every entry below."),
    card(
      session.is_privileged ? "Contents" : "What you own here",
      table(entryFields(listing.path, entries), entries, "Nothing"),
      (after || listing.next) && quiet("Pages go by name, and each is sorted by size."),
      pager("space", parameters, "after", listing.next),
      listing.scanned_at > 0 && quiet(`From the catalog, last scanned ${moment(listing.scanned_at)}`),
    ),
  ];
}
