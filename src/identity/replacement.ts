import { isApplied } from '../kube/applied-fields.ts';
import { installAttemptOf } from '../resources/device-phase.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { JOIN_TOKEN_LABEL, type JoinToken } from '../resources/join-token.ts';
import { credentialPatch, keyCredential } from './credentials.ts';

/** New hardware has nothing installed. The job of a manifest goes before the token's. */
function installFor(old: EdgeDevice, { spec: { device } }: JoinToken): object | undefined {
  if (!old.spec.install) return device?.install;
  const attempt = installAttemptOf(old) + 1;
  if (!device?.install || isApplied(old, ['spec', 'install'])) return { attempt };
  return { command: null, image: null, podTemplate: null, ...device.install, attempt };
}

/** The merge patch that gives exactly this version of the device to the hardware with that key. */
export function replacementPatch(old: EdgeDevice, token: JoinToken, key: string): object {
  const { labels, manualApproval, device } = token.spec;
  const patch = credentialPatch(
    old,
    { grant: [keyCredential(key)], revokeOthers: true },
    {
      ...device,
      install: installFor(old, token),
      auth: { publicKeys: [key], passwordHashes: [], revoked: null },
      node: { labels },
      awaitingApproval: manualApproval,
    },
  );
  if (isApplied(old, ['metadata', 'labels', JOIN_TOKEN_LABEL])) return patch;
  return { ...patch, metadata: { ...patch.metadata, labels: { [JOIN_TOKEN_LABEL]: token.metadata.name } } };
}
