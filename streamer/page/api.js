// HTTP requests to the service, throttled to limit the CPU time that an open page costs it.

const MAX_CPU_FRACTION = 0.007;

/** Send a GET, or a POST of `body`. A failure throws an Error with `isRequestError`, and `status` if there is one. */
export async function sendRequest(path, body) {
  const createError = (message, status) => Object.assign(new Error(message), { status, isRequestError: true });
  const response = await fetch(`api/${path}`, body && { method: "POST", body: JSON.stringify(body) }).catch(() => {
    throw createError("the service does not answer");
  });
  if (response.ok) return response;
  // A proxy's error response is not JSON.
  const { error = `status ${response.status}` } = await response.json().catch(() => ({}));
  throw createError(error, response.status);
}

/** Return {value, cost}, where cost is server CPU time in ms. */
export async function requestJson(path, body) {
  const response = await sendRequest(path, body);
  return { value: await response.json(), cost: Number(response.headers.get("Server-Timing")?.split("dur=")[1] ?? 0) };
}

/**
 * Create a repeatable request, with at most one in flight. `tick()` sends it if cost / MAX_CPU_FRACTION has elapsed
 * since the previous one started. `sendNow()` sends it as soon as possible and discards any in-flight response.
 * `startRequest` returns the promise of `requestJson`, or null to skip the request.
 */
export function createThrottledRequest(startRequest, onResult, onRejection) {
  let [nextRequestTime, inFlight, outdated] = [0, false, false];
  async function runRequest() {
    [inFlight, outdated] = [true, false];
    const startTime = performance.now();
    const outcome = await startRequest()?.catch((error) => ({ error, cost: 0 }));
    inFlight = false;
    nextRequestTime = startTime + (outcome?.cost ?? 0) / MAX_CPU_FRACTION;
    if (outdated) runRequest();
    else if (outcome?.value) onResult(outcome.value);
    // A network error is not a rejection: the event stream reports it.
    else if (outcome?.error.status) onRejection(outcome.error);
  }
  return {
    tick: () => !inFlight && performance.now() >= nextRequestTime && runRequest(),
    sendNow: () => (inFlight ? (outdated = true) : runRequest()),
  };
}
