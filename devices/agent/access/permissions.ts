import { ErrorKind } from '../../../src/protocol/envelope.ts';
import { notAllowed, type AllowWord } from '../../../src/protocol/vocabulary.ts';
import { CommandError } from '../../client/device.ts';

/** The owner's --allow is checked here on the device, so nothing in the cluster can widen it. */
export function requireAllowed(allow: readonly AllowWord[], word: AllowWord, what: string): void {
  if (!allow.includes(word))
    throw new CommandError(notAllowed(what, word), { kind: ErrorKind.NOT_SUPPORTED });
}
