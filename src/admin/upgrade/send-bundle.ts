import { setTimeout as sleep } from 'node:timers/promises';
import { RECEIVED_QUERY } from '../../../devices/agent/upgrade/receive.ts';
import { FORBIDDEN, hasStatus } from '../../kube/errors.ts';
import { UPGRADE_COMMAND } from '../../protocol/vocabulary.ts';
import { messageOf } from '../../telemetry/logger.ts';

const UNAUTHORIZED = 401;
/** A device that gets no further for this long is passed over. */
const STALLED_MS = 30_000;
const RETRY_MS = 1000;
const DISK_TROUBLE = /no space left|ENOSPC|EDQUOT|EROFS|EIO\b|cannot be written/;
const BUSY = 'another upgrade is under way';

export interface Bundle {
  checksum: string;
  packed: Buffer;
}

export interface Delivery {
  bundle: Bundle;
  attempt: string;
  trialMs: number;
  /** Runs a command in the device's host pod, and resolves to its output. */
  exec(command: string[], input?: Buffer): Promise<Buffer>;
  /** Whether the device's status has the outcome of this attempt. */
  isDecided(): boolean;
  stalledMs?: number;
}

export interface Setback {
  /** `PassedOver` if the trouble is this device's own, and says nothing about the others. */
  result: 'Failed' | 'PassedOver';
  message: string;
}

/** Undefined for an agent that cannot take up a transfer where it broke off. */
async function receivedBy(delivery: Delivery): Promise<number | undefined> {
  const { checksum, packed } = delivery.bundle;
  try {
    const count = Number(
      await delivery.exec([UPGRADE_COMMAND, RECEIVED_QUERY, checksum, String(packed.length)]),
    );
    return Number.isInteger(count) && count > 0 && count < packed.length ? count : 0;
  } catch (error) {
    if (messageOf(error).includes('not an upgrade')) return undefined;
    throw error;
  }
}

function finalSetback(error: unknown): Setback | undefined {
  const message = `it did not take the bundle: ${messageOf(error)}`;
  if (hasStatus(error, UNAUTHORIZED, FORBIDDEN) || message.includes('checksum'))
    return { result: 'Failed', message };
  return DISK_TROUBLE.test(message) ? { result: 'PassedOver', message } : undefined;
}

/** Sends the bundle, for as long as that gets further, over as many links as it takes. Resolves to what kept it, if anything did. */
export async function sendBundle(delivery: Delivery): Promise<Setback | undefined> {
  const { bundle, attempt, trialMs, stalledMs = STALLED_MS } = delivery;
  const order = [UPGRADE_COMMAND, bundle.checksum, bundle.packed.length, Math.ceil(trialMs / 1000), attempt];
  let sentFrom = -1;
  let giveUpAt = performance.now() + stalledMs;
  let trouble: unknown;
  let isBusy = false;
  for (; performance.now() < giveUpAt; await sleep(RETRY_MS)) {
    // The link may have ended between the last byte and the word that it had come.
    if (delivery.isDecided()) return undefined;
    try {
      const offset = await receivedBy(delivery);
      if (offset === undefined && sentFrom >= 0) break;
      const isFurther = (offset ?? 0) > sentFrom;
      sentFrom = offset ?? 0;
      await delivery
        .exec([...order, sentFrom].map(String), bundle.packed.subarray(sentFrom))
        .catch((error: unknown) => {
          if (isFurther) giveUpAt = performance.now() + stalledMs;
          throw error;
        });
      return undefined;
    } catch (error) {
      const setback = finalSetback(error);
      if (setback) return setback;
      isBusy = messageOf(error).includes(BUSY);
      if (!isBusy || sentFrom < 0) trouble = error;
    }
  }
  // It is trying the bundle.
  if (isBusy && sentFrom >= 0) return undefined;
  return { result: 'PassedOver', message: `it did not take the bundle: ${messageOf(trouble)}` };
}
