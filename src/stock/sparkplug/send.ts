import { NotSent } from '../errors.ts';
import type { InterpreterContext } from '../interpreter.ts';
import type { Endpoint } from './endpoint.ts';
import type { Metrics } from './metrics.ts';
import { commandTopic } from './topic.ts';

/**
 * Sends a command within the birth that it was made for. After another, its alias might set a different metric.
 * `commandFor` is called just before it leaves, unless it must wait for the node's subscription.
 */
export async function sendCommand(
  context: InterpreterContext,
  endpoint: Endpoint,
  commandFor: (metrics: Metrics) => Uint8Array,
  signal: AbortSignal,
): Promise<void> {
  // In a rebirth, its DBIRTH is on the way.
  if (endpoint.isAvailable && !endpoint.metrics)
    await context.until('its birth', () => endpoint.metrics ?? !endpoint.isAvailable, signal).catch(() => {});
  if (!endpoint.metrics) throw new NotSent('it has no current birth');
  const command = commandFor(endpoint.metrics);
  const sending = new AbortController();
  const abort = (): void => sending.abort(signal.reason);
  if (signal.aborted) abort();
  signal.addEventListener('abort', abort);
  endpoint.sending.add(sending);
  try {
    await context.send(commandTopic(endpoint.address), command, sending.signal);
  } finally {
    signal.removeEventListener('abort', abort);
    endpoint.sending.delete(sending);
  }
}
