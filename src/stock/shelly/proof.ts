import { NotSent, Unconfirmed } from '../errors.ts';
import type { Request } from './components/field.ts';
import type { Device } from './device.ts';
import { command } from './requests.ts';
import { untilSilence } from './waiting.ts';

/** Its reconnection can go unseen on a site's broker. */
const LOOK_AGAIN_MS = { first: 30_000, max: 600_000 };

export interface Proof {
  /** Completes "... did not come". */
  what: string;
  /** Asks the device. Resolves to whether the job is done. */
  look(): Promise<boolean>;
  /** Called after each message between two looks. It may throw. */
  watch?(): void;
  /** The command has just been answered on this connection, so there is nothing to see yet. */
  isTooEarly: boolean;
}

/** Resolves to whether the device has answered. Its restart may swallow the reply, and then only the proof can tell. */
export async function sendOnce(device: Device, request: Request, signal: AbortSignal): Promise<boolean> {
  const { losses } = device;
  try {
    await command(device, request, signal);
    return losses === device.losses;
  } catch (error) {
    if (error instanceof Unconfirmed) return false;
    throw error;
  }
}

/** Looks whenever the device has connected again. Never rejects with `NotSent`, as the command may have left. */
export async function awaitProof(device: Device, proof: Proof, signal: AbortSignal): Promise<void> {
  const { what } = proof;
  let silenceMs = LOOK_AGAIN_MS.first;
  for (let isDue = !proof.isTooEarly; ; isDue = true) {
    const { connection } = device;
    const isDone =
      isDue &&
      (await proof.look().catch((error: unknown) => {
        throw error instanceof NotSent
          ? new Unconfirmed(`${what} is not proved, as ${error.message}`)
          : error;
      }));
    if (isDone) return;
    const isBack = (): boolean => {
      proof.watch?.();
      return !!device.connection && device.connection !== connection;
    };
    while (!(await untilSilence(device.context, { what, silenceMs, signal }, isBack))) {
      silenceMs = Math.min(2 * silenceMs, LOOK_AGAIN_MS.max);
      if (device.connection) break;
    }
  }
}
