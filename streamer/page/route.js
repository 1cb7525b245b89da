// URL routing: `#track=NAME` selects one track, and `#incident=ID` one incident.

export const getTrackUrl = (name) => `#${new URLSearchParams({ track: name })}`;
export const getIncidentUrl = (id) => `#${new URLSearchParams({ incident: id })}`;
export const getSelectedTrack = () => new URLSearchParams(location.hash.slice(1)).get("track");
