// Bars and columns. Each stands beside its figures in words.
import { el } from "./dom.js";
import { sum } from "./format.js";

// From `start` to `end`, in parts of `whole`.
export function span(start, end, whole, series = 0) {
  const share = (value) => `${Math.min(100, (100 * value) / (whole || 1))}%`;
  const style = { left: share(start), width: share(end - start) };
  return el("span", { class: "track", "aria-hidden": true }, el("span", { class: `series-${series}`, style }));
}

export const meter = (part, whole, series) => (part > 0 ? span(0, part, whole, series) : el("span", { class: "track" }));

// Each step has a `width`, the `values` to stack, and a `title`.
export function columns(steps, { top, label, low = false, firstSeries = 0 }) {
  let x = 0;
  const marks = steps.map(({ width, values, title }) => {
    const left = x;
    let y = 100;
    x += width;
    return values.map((value, i) => {
      const height = (100 * value) / (top || 1);
      y -= height;
      const place = { class: `series-${firstSeries + i}`, x: left, y, width: width * 0.88, height };
      return value > 0 && el("rect", place, el("title", {}, title));
    });
  });
  const viewBox = `0 0 ${sum(steps, (step) => step.width) || 1} 100`;
  return el("svg", { class: low ? "chart low" : "chart", viewBox, preserveAspectRatio: "none", role: "img", "aria-label": label }, marks);
}

export const legend = (texts) =>
  el("ul", { class: "legend" }, texts.map((text, i) => el("li", {}, el("span", { class: `swatch series-${i}` }), text)));
