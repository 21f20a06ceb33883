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

  const startedAt = performance.now();
  while (!expired) {
    const probedAt = performance.now();
    try {
      const value = await Promise.race([probe(), deadline]);
      if (value) {
        clearTimeout(timer);
        return value as Truthy<T>;
      }
    } catch (error) {
      lastError = error;
    }
    // Neither a long wait nor a costly probe may take the processor from what is awaited.
    const now = performance.now();
    await sleep(Math.max(Math.min(30 + (now - startedAt) / 8, 250), Math.min(now - probedAt, 500)));
  }
  if (lastError instanceof Error) timeout.message += `\nLast error: ${lastError.message}`;
  else if (lastError !== undefined) timeout.message += `\nLast error: ${JSON.stringify(lastError)}`;
  throw timeout;
}
