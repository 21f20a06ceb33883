import { ErrorKind } from '../../../src/protocol/envelope.ts';
import { notAllowed, type AllowedFeature } from '../../../src/protocol/vocabulary.ts';
import { CommandError } from '../../client/device.ts';

/** The owner's --allow is checked here on the device, so nothing in the cluster can widen it. */
export function requireAllowed(
  allow: readonly AllowedFeature[],
  feature: AllowedFeature,
  what: string,
): void {
  if (!allow.includes(feature))
    throw new CommandError(notAllowed(what, feature), { kind: ErrorKind.NOT_SUPPORTED });
}
