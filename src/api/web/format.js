// Figures as people read them.

export const count = (number) => number.toLocaleString();
export const percent = (part, whole) => `${whole > 0 ? Math.round((100 * part) / whole) : 0}%`;
export const sum = (items, value = (item) => item) => items.reduce((total, item) => total + (value(item) ?? 0), 0);

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  return `${(bytes / 1024 ** power).toFixed(power > 0 ? 1 : 0)} ${units[power]}`;
}

export function duration(ms) {
  const [unit, length] = Object.entries({ d: 86400000, h: 3600000, min: 60000, s: 1000 }).find(([, step]) => ms >= step) ?? ["ms", 1];
  return `${Number((ms / length).toFixed(1))} ${unit}`;
}

export const moment = (ms) => new Date(ms).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
