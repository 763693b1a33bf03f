import { get } from "./calls.js";
import { meter } from "./charts.js";
import { card, cards, el, figure, name, pager, quiet, table } from "./dom.js";
import { count, duration, size } from "./format.js";

const URGENCIES = { blocked: "Blocked readers", job: "Recalls for jobs", restore: "Other restores", archive: "Archives" };

const depth = (heading, sums) =>
  figure(heading, count(sums.depth), quiet(sums.depth ? `${size(sums.bytes)}; the oldest for ${duration(sums.oldest_wait_ms)}` : "None waits"));

const progress = (ticket) => [
  `${count(ticket.moved)} done, ${count(ticket.queued)} to go`,
  ticket.failed > 0 && el("span", { class: "error" }, `, ${count(ticket.failed)} failed`),
  meter(ticket.bytes_moved, ticket.bytes_moved + ticket.bytes_queued),
];

const TICKET_FIELDS = [
  ["Ticket", (ticket) => `${ticket.id} ${ticket.verb}`],
  ["For", (ticket) => name(ticket.label || ticket.scope || "the whole tree")],
  ["Uid", (ticket) => ticket.uid, "number"],
  ["State", (ticket) => (ticket.problem ? el("span", { class: "warning" }, name(ticket.problem)) : ticket.state)],
  ["Files", progress],
  ["Estimate", (ticket) => (ticket.estimate_ms < 0 ? "Not known" : duration(ticket.estimate_ms)), "number"],
];

const RATE_FIELDS = [
  ["Verb", ([verb]) => verb],
  ["Files/s", ([, rate]) => rate.requests_per_second.toFixed(1), "number"],
  ["Data/s", ([, rate]) => size(rate.bytes_per_second), "number"],
];

const MOVER_FIELDS = [
  ["Mover", (mover) => [name(mover.name), mover.is_spare && " (spare)", mover.is_drained && " (drained)"]],
  ["Slots in use", (mover) => `${mover.leases} of ${mover.slots}`, "number"],
];

const READER_FIELDS = [
  ["File", (reader) => name(reader.path)],
  ["Size", (reader) => size(reader.size), "number"],
  ["Waiting for", (reader) => duration(Math.max(Date.now() - reader.since, 0)), "number"],
];

export async function queue(parameters, session) {
  const all = await get("queue", { skip: parameters.skip });
  const shown = (Number(parameters.skip) || 0) + all.open.length;
  return [
    el("h1", {}, "Queue"),
    all.alerts.map((alert) => el("p", { class: "error" }, name(alert.text))),
    cards(Object.entries(URGENCIES).map(([key, heading]) => depth(heading, all.urgencies[key]))),
    card("Tickets", table(TICKET_FIELDS, all.open, "None is open"), pager("queue", parameters, "skip", shown < all.tickets && shown)),
    all.readers.length > 0 && card("Readers that wait", table(READER_FIELDS, all.readers)),
    cards(
      card("In the last 30 seconds", table(RATE_FIELDS, Object.entries(all.rates))),
      session.is_privileged && card("Movers", table(MOVER_FIELDS, all.movers, "None is in touch")),
    ),
  ];
}
