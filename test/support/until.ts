import { setTimeout as sleep } from 'node:timers/promises';

type Truthy<T> = Exclude<T, false | 0 | '' | null | undefined>;

/** Polls until the probe returns something truthy, and returns that. A probe that throws means "not yet". */
export async function until<T>(
  description: string,
  probe: () => T | Promise<T>,
  { timeoutMs = 45_000 } = {},
): Promise<Truthy<T>> {
  // Made here so that its stack points at the caller.
  const timeout = new Error(`Gave up after ${timeoutMs} ms waiting for: ${description}`);
  let lastError: unknown;
  let expired = false;
  let timer: ReturnType<typeof setTimeout> | undefined;
  const deadline = new Promise<undefined>((resolve) => {
    timer = setTimeout(() => {
      expired = true;
      resolve(undefined);
    }, timeoutMs);
  });

  for (let pauseMs = 20; !expired; pauseMs = Math.min(pauseMs + 10, 100)) {
    try {
      const value = await Promise.race([probe(), deadline]);
      if (value) {
        clearTimeout(timer);
        return value as Truthy<T>;
      }
    } catch (error) {
      lastError = error;
    }
    await sleep(pauseMs);
  }
  if (lastError instanceof Error) timeout.message += `\nLast error: ${lastError.message}`;
  else if (lastError !== undefined) timeout.message += `\nLast error: ${JSON.stringify(lastError)}`;
  throw timeout;
}
