import { messageOf } from '../../telemetry/logger.ts';
import type { PodHandle } from '../backend.ts';
import type { Call } from '../call.ts';
import { onAbort } from '../waiting.ts';
import type { Forward } from './transport.ts';

/** Gives each forwarded connection a signal of its own, so that one can fail alone. */
export function forwarderFor(transfer: ReturnType<PodHandle['portForward']>, call: Call): Forward {
  let failures = 0;
  return async (port, connection) => {
    const controller = new AbortController();
    const stopListening = onAbort(call.signal, () => controller.abort(call.signal.reason));
    const onReset = (): void => controller.abort(new Error('the caller has reset the connection'));
    connection.once('reset', onReset);
    try {
      controller.signal.throwIfAborted();
      await transfer({ port, connection }, controller.signal);
      await connection.flush();
      return undefined;
    } catch (error) {
      if (!controller.signal.aborted) {
        // kubectl cannot be told why, so the log is; but a retrying client must not fill it.
        call.log[failures++ ? 'debug' : 'info'](
          { port, error: messageOf(error) },
          'forwarded connection failed',
        );
      }
      await connection.flush().catch(() => {});
      return messageOf(controller.signal.reason ?? error);
    } finally {
      stopListening();
      connection.destroy();
    }
  };
}
