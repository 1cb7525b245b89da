// Formatting of numbers, percentages and durations.

const integerFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const threeDigitFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, signDisplay: "negative" });

export const formatCount = (value) => integerFormat.format(value);
export const formatPlural = (value, noun) => `${formatCount(value)} ${noun}${value === 1 ? "" : "s"}`;
export const formatNumber = (value) => (Math.abs(value) >= 1000 ? integerFormat : threeDigitFormat).format(value);
export const formatPercent = (fraction) => `${Math.round(fraction * 100)}%`;
export const formatPrecisePercent = (fraction) => `${(fraction * 100).toFixed(1)}%`;
/** Format a fraction as a CSS percentage. */
export const formatCssPercent = (fraction) => `${(fraction * 100).toFixed(3)}%`;
export const formatDistance = (metres) =>
  metres < 999.5 ? `${formatCount(Math.max(metres, 1))} m` : `${formatNumber(Math.round(metres / 100) / 10)} km`;
/** A fitted model's output is named after its label column, and "label" means nothing to an operator. */
export const formatOutputName = (name) => (name.toLowerCase() === "label" ? "verdict" : name);
export const sum = (values) => values.reduce((total, value) => total + value, 0);

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

export function formatDuration(seconds) {
  if (seconds < 9.95) return `${Number(seconds.toFixed(1))} s`;
  const total = Math.round(seconds);
  const unitIndex = UNITS.findIndex(([, size]) => total >= size);
  const [[unit, size], nextUnit] = UNITS.slice(unitIndex);
  const remainder = nextUnit && Math.floor((total % size) / nextUnit[1]);
  return `${formatCount(Math.floor(total / size))} ${unit}${remainder ? ` ${remainder} ${nextUnit[0]}` : ""}`;
}

export const formatAge = (seconds) => (seconds < 1 ? "<1 s" : formatDuration(Math.floor(seconds)));

/** Return the largest of 1, 2 and 5 times a power of ten that is at most `limit`. */
export function floorToNiceNumber(limit) {
  const power = 10 ** Math.floor(Math.log10(limit));
  return power * ([5, 2].find((factor) => factor * power <= limit) ?? 1);
}
