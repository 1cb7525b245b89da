// Elements that the list of open incidents, the history and the playback share.

import { requestJson } from "./api.js";
import { h, renderField, updateChildren } from "./dom.js";
import { createPreference } from "./preferences.js";
import { getTrackUrl } from "./route.js";

const CAUSES = { duplicate_id: "authorized id at two positions", left_authorized: "parted from an authorized drone" };
const dateTimeFormat = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });
const operatorName = createPreference("operator", "");

/** Format Unix seconds as YYYY-MM-DD hh:mm:ss in the browser's time zone. */
export const formatDateTime = (seconds) => (seconds === null ? "–" : dateTimeFormat.format(seconds * 1000));
export const describeCause = ({ cause, rule }) =>
  CAUSES[cause] ??
  rule
    ?.replace(/\s*([<>]=?|==?)\s*/, " $1 ")
    .replace(">=", "≥")
    .replace("<=", "≤") ??
  cause;
export const renderSeverity = ({ severity }) =>
  h("span.severity", { "data-severity": severity }, severity === "critical" ? "entered" : "warning");
export const renderTrackLinks = ({ tracks }) =>
  tracks.map((name, index) => [index > 0 && " + ", h("a", { href: getTrackUrl(name) }, name)]);
export const describeAcknowledgement = ({ by, note }) =>
  ["acknowledged", by && ` by ${by}`, note && `: ${note}`].filter(Boolean).join("");

/** Store an acknowledgement, and return the incident. Omitted values are those of the previous acknowledgement. */
export async function acknowledgeIncident({ id, acknowledgement }, note = acknowledgement?.note ?? "") {
  const body = { by: operatorName.load() || (acknowledgement?.by ?? ""), note };
  return (await requestJson(`incidents/${encodeURIComponent(id)}/acknowledge`, body)).value;
}

/** Ask for a name and a note in a modal dialog, and acknowledge with them. `onSaved` gets the updated incident. */
export function openNoteDialog(incident, onSaved) {
  const nameInput = h("input", { maxlength: 200, value: operatorName.load() });
  const noteInput = h("textarea", { maxlength: 10000, rows: 4, autofocus: true }, incident.acknowledgement?.note);
  const errorText = h("p.fault", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    operatorName.save(nameInput.value.trim());
    try {
      onSaved(await acknowledgeIncident({ id: incident.id }, noteInput.value.trim()));
      dialog.close();
    } catch (error) {
      updateChildren(errorText, `The note was not saved: ${error.message}`);
    }
  }
  const form = h(
    "form.stack",
    { onsubmit },
    h("h2.clip", [incident.zone, incident.tracks.join(" + ")].filter(Boolean).join(": ")),
    renderField("note", noteInput),
    renderField("your name or post", nameInput),
    errorText,
    h(
      "div.actions",
      h("button.primary", "Save and acknowledge"),
      h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
    ),
  );
  const dialog = h("dialog", { "aria-label": "Note on the incident", onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}
