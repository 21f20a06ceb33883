import { RequestError } from '../../../kubelet/backend.ts';
import { type Link, linkOf } from '../../../dialects/motelet/link.ts';
import { tooManyStreams } from '../../../dialects/motelet/stream.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { ProtocolError } from '../../../protocol/envelope.ts';
import { notAllowed, type AllowWord } from '../../../protocol/vocabulary.ts';
import { DeviceError, LinkError } from '../../../session/errors.ts';

/** The device's link, if it can take one more stream. */
export function usableLink({ session, key, isAsleep }: VirtualNode): Link {
  const link = linkOf(session);
  if (!link)
    throw new RequestError('unavailable', `device ${key} is ${isAsleep ? 'asleep' : 'not connected'}`);
  const refusal = tooManyStreams(link);
  if (refusal) throw new RequestError('too-many', refusal);
  return link;
}

/** The device checks this too; asking here gives kubectl a plain refusal. */
export function checkAllowed({ agent }: Link, word: AllowWord, what: string): void {
  if (agent && !agent.allow.includes(word)) throw new RequestError('forbidden', notAllowed(what, word));
}

/** Makes what went wrong on the device or its link a refusal that the caller reads. */
export async function explained<T>(work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (cause) {
    const isDevices =
      cause instanceof DeviceError || cause instanceof LinkError || cause instanceof ProtocolError;
    throw isDevices ? new RequestError('unavailable', cause.message, { cause }) : cause;
  }
}
