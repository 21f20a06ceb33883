import { RequestError } from '../../../kubelet/backend.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { notAllowed, type AllowedFeature } from '../../../protocol/vocabulary.ts';
import type { DeviceSession } from '../../../session/device-session.ts';
import { DeviceError, LinkError, ProtocolError } from '../../../session/errors.ts';
import type { ExecFacet } from '../../../session/exec.ts';

/** The device's session, if it can take one more stream. */
export function usableSession({ session, key, isAsleep }: VirtualNode): DeviceSession {
  if (!session)
    throw new RequestError('unavailable', `device ${key} is ${isAsleep ? 'asleep' : 'not connected'}`);
  const whyFull = session.exec?.whyFull;
  if (whyFull) throw new RequestError('too-many', whyFull);
  return session;
}

export function execOf({ exec }: DeviceSession): ExecFacet {
  if (!exec) throw new RequestError('invalid', 'this device has no commands, logs or ports');
  return exec;
}

/** The device checks this too; asking here gives kubectl a plain error. */
export function checkAllowed({ agent }: DeviceSession, word: AllowedFeature, what: string): void {
  if (agent && !agent.allow.includes(word)) throw new RequestError('forbidden', notAllowed(what, word));
}

/** Makes what went wrong on the device or its link a RequestError, which the caller reads. */
export async function explained<T>(work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (cause) {
    const isDevices =
      cause instanceof DeviceError || cause instanceof LinkError || cause instanceof ProtocolError;
    throw isDevices ? new RequestError('unavailable', cause.message, { cause }) : cause;
  }
}
