/** npm passes on a Ctrl-C that the terminal has delivered already, so a quick repeat is the same one. */
const ECHO_MS = 1000;

/** Aborts at SIGINT, SIGTERM or SIGHUP. A second one ends the process at once. */
export function stopSignal(): AbortSignal {
  const stopping = new AbortController();
  let firstAt = Infinity;
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(name, () => {
      if (performance.now() > firstAt + ECHO_MS) process.exit(1);
      firstAt = Math.min(firstAt, performance.now());
      stopping.abort();
    });
  }
  return stopping.signal;
}
