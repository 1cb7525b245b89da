// Times on a track's own clock, as `--explain` takes them. offline/reports/clock.py has the same rule.

const [MIN_UNIX_TIME, MAX_UNIX_TIME] = [1e8, 1e11];

export const isUnixTime = (t) => t >= MIN_UNIX_TIME && t < MAX_UNIX_TIME;
/** Return "YYYY-MM-DD HH:MM:SS", in UTC. */
export const formatUtc = (t) => new Date(t * 1000).toISOString().slice(0, 19).replace("T", " ");
/** Round up, so that `--explain` with this time includes the reading at `t`. */
export const formatEventTime = (t) =>
  isUnixTime(t) ? `${formatUtc(Math.ceil(t))} UTC` : `${Math.ceil(t * 10 - 1e-6) / 10 || 0} s`;

/** Describe the start `t` of a track. `bootTime` is the Unix time at which its clock was 0, or null. */
export function formatStart(t, bootTime) {
  if (isUnixTime(t)) return `starts ${formatEventTime(t)}`;
  const date = bootTime && isUnixTime(bootTime + t) ? `, which is ${formatEventTime(bootTime + t)}` : "";
  return `starts at ${formatEventTime(t)} on its own clock${date}`;
}
