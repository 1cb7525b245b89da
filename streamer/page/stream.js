// The service's event stream. It reconnects after an error or an idle timeout, and closes while the page is hidden.

const RETRY_DELAY_MS = 1500;
/** The service sends an event at least every 1.5 s. */
const SILENCE_TIMEOUT_MS = 3500;
const IDLE_TIMEOUT_MS = 15000;

/**
 * `onOverview(overview, isFirst)` is asynchronous. Overviews that arrive while it runs are skipped, except the latest.
 * If it rejects with a failed request, the next call has `isFirst` again. `onMessage` is called for every event.
 */
export function subscribeToEvents({ onOverview, onMessage, onSilence, onDisconnect, staysOpenWhileHidden }) {
  let source, timer, pendingData;
  let [isFirst, isHandling] = [true, false];

  function setTimer(delay, callback) {
    clearTimeout(timer);
    timer = setTimeout(callback, delay);
  }

  function waitForEvent() {
    setTimer(SILENCE_TIMEOUT_MS, () => {
      onSilence();
      setTimer(IDLE_TIMEOUT_MS - SILENCE_TIMEOUT_MS, handleDisconnect);
    });
  }

  function handleDisconnect() {
    // The browser closes an EventSource only after an error response.
    const isRejected = source.readyState === EventSource.CLOSED;
    source.close();
    onDisconnect(isRejected);
    setTimer(RETRY_DELAY_MS, connect);
  }

  async function handlePendingOverviews() {
    isHandling = true;
    while (pendingData) {
      const [data, wasFirst] = [pendingData, isFirst];
      [pendingData, isFirst] = [null, false];
      await onOverview(JSON.parse(data), wasFirst).catch((error) => {
        isFirst ||= wasFirst;
        if (!error.isRequestError) reportError(error);
      });
    }
    isHandling = false;
  }

  function handleEvent({ type, data }) {
    waitForEvent();
    if (type === "message") pendingData = data;
    if (!isHandling) handlePendingOverviews();
    onMessage();
  }

  function connect() {
    source?.close();
    clearTimeout(timer);
    if (document.hidden && !staysOpenWhileHidden()) return;
    isFirst = true;
    source = new EventSource("api/events");
    source.onerror = handleDisconnect;
    for (const type of ["message", "alive"]) source.addEventListener(type, handleEvent);
    waitForEvent();
  }

  document.addEventListener("visibilitychange", () => {
    if (!staysOpenWhileHidden() || source?.readyState !== EventSource.OPEN) connect();
  });
  connect();
}
