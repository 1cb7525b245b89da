// The open incidents, polled from the service, and the alarm sound for new ones.

import { createThrottledRequest, requestJson } from "./api.js";
import { createPreference } from "./preferences.js";

const MAX_INCIDENTS = 1000;
const REMINDER_INTERVAL_MS = 30000;
/** The frequencies of the alarm's tones in Hz, by severity. */
const TONES = { warning: [660, 880], critical: [990, 740, 990, 740] };
const TONE_SECONDS = 0.18;

class Alarm {
  #preference = createPreference("sound", false);
  #context = null;
  isEnabled = this.#preference.load();

  /** Browsers allow sound only after the user has clicked the page or pressed a key. */
  constructor(onChange) {
    this.onChange = onChange;
    for (const type of ["pointerup", "keydown"]) addEventListener(type, () => this.#resume());
    if (navigator.userActivation?.hasBeenActive) this.#resume();
  }

  get isBlocked() {
    return this.isEnabled && !this.#context;
  }

  #resume() {
    if (!this.isEnabled) return;
    if (this.#context) return this.#context.resume();
    this.#context = new AudioContext();
    // A click on the sound button must still see the blocked state.
    setTimeout(this.onChange);
  }

  setEnabled(isEnabled) {
    this.#preference.save((this.isEnabled = isEnabled));
    this.#resume();
    this.play("warning");
    this.onChange();
  }

  play(severity) {
    const context = this.#context;
    if (!this.isEnabled || !context) return;
    TONES[severity].forEach((frequency, index) => {
      const startTime = context.currentTime + index * TONE_SECONDS;
      const [oscillator, gain] = [new OscillatorNode(context, { frequency }), new GainNode(context)];
      gain.gain.setValueAtTime(0.3, startTime).exponentialRampToValueAtTime(0.01, startTime + TONE_SECONDS);
      oscillator.connect(gain).connect(context.destination);
      oscillator.start(startTime);
      oscillator.stop(startTime + TONE_SECONDS);
    });
  }
}

/** An acknowledgement from before the entry into the zone does not cover the entry. */
export const needsAttention = ({ acknowledgement, entered_at }) => !acknowledgement || acknowledgement.at < entered_at;

export class OpenIncidents {
  /** Null until the first response. */
  list = null;
  total = 0;
  errorMessage = null;
  #encodedList = "";
  #lastAlarmTime = -Infinity;

  constructor(onChange) {
    this.alarm = new Alarm(onChange);
    this.request = createThrottledRequest(
      () => requestJson(`incidents?state=open&limit=${MAX_INCIDENTS}`),
      ({ incidents, total }) => {
        this.#soundAlarm(incidents);
        const encodedList = JSON.stringify([incidents, total]);
        if (encodedList === this.#encodedList) return;
        [this.list, this.total, this.errorMessage, this.#encodedList] = [incidents, total, null, encodedList];
        onChange();
      },
      (error) => {
        [this.errorMessage, this.#encodedList] = [error.message, ""];
        onChange();
      },
    );
  }

  #soundAlarm(incidents) {
    const previousSeverities = new Map(this.list?.map(({ id, severity }) => [id, severity]));
    const pending = incidents.filter(needsAttention);
    const hasNews = pending.some(({ id, severity }) => previousSeverities.get(id) !== severity);
    if (!pending.length || (!hasNews && performance.now() - this.#lastAlarmTime < REMINDER_INTERVAL_MS)) return;
    this.#lastAlarmTime = performance.now();
    this.alarm.play(pending.some(({ severity }) => severity === "critical") ? "critical" : "warning");
  }

  /** Map each of `listKeys(incident)`, such as track names, to the worst severity of its incidents. */
  getSeverities(listKeys) {
    const severities = new Map();
    for (const incident of this.list ?? [])
      for (const key of listKeys(incident))
        if (severities.get(key) !== "critical") severities.set(key, incident.severity);
    return severities;
  }
}
