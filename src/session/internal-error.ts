import type { Observable, Subscription } from 'rxjs';
import type { Cause } from '../formats/cause.ts';
import { messageOf } from '../telemetry/logger.ts';
import type { DeviceSession } from './device-session.ts';

/** Why a session ends when the gateway has failed on something of that one device's. */
export const INTERNAL_ERROR = 'InternalError';

export function internalError(error: unknown): Cause {
  return { reason: INTERNAL_ERROR, message: messageOf(error) };
}

/** Subscribes to one of the session's streams. If `handle` throws, that ends the session and not the process. */
export function subscribeOrClose<T>(
  session: Pick<DeviceSession, 'close'>,
  stream$: Observable<T>,
  handle: (value: T) => void,
): Subscription {
  const close = (error: unknown): void => session.close(internalError(error));
  return stream$.subscribe({
    next(value) {
      try {
        handle(value);
      } catch (error) {
        close(error);
      }
    },
    error: close,
  });
}
