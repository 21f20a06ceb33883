import { readPasswordFile } from '../formats/text-file.ts';
import {
  CHANGE_ANNOTATION,
  credentialPatch,
  passwordCredential,
  passwordHashesIn,
} from '../identity/credentials.ts';
import { recordFor } from '../identity/device-record.ts';
import { generatePassword, hashChosenPassword } from '../identity/passwords.ts';
import { keyOf } from '../kube/objects.ts';
import { specPatch, type SpecPatch } from '../kube/overrides.ts';
import { installAttemptOf, installStateOf } from '../resources/device-phase.ts';
import { hasCredentials, isRevoked, MAX_PASSWORDS, type EdgeDevice } from '../resources/edge-device.ts';
import { GATEWAY_NAMESPACE } from '../resources/names.ts';
import { awaitRecord } from './credential-changes.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import { print } from '../command-line/output.ts';
import { withCluster } from './with-cluster.ts';
import { patchNamed } from './named-objects.ts';

export interface DeviceFlags extends ClusterFlags {
  gatewayNamespace?: string;
  output?: 'json';
}

export interface RotatePasswordFlags extends DeviceFlags {
  passwordFile?: string;
  finish?: boolean;
}

/** The password is there only if it was generated. */
export async function choosePassword(file: string | undefined): Promise<{ password?: string; hash: string }> {
  return file ? { hash: await hashChosenPassword(readPasswordFile(file)) } : generatePassword();
}

/** Patches the device with what `patchFor` makes of it, and resolves to its key. */
function changeDevice(
  name: string,
  flags: DeviceFlags,
  patchFor: (device: EdgeDevice) => SpecPatch,
): Promise<string> {
  return withCluster(flags, async (client, namespace) => {
    let patch: SpecPatch | undefined;
    const device = await patchNamed<EdgeDevice>(
      client,
      'edgedevices',
      { namespace, name },
      (each) => (patch = patchFor(each)),
    );
    if (patch?.metadata.annotations[CHANGE_ANNOTATION])
      await awaitRecord(client, flags.gatewayNamespace ?? GATEWAY_NAMESPACE, device);
    return keyOf(device);
  });
}

/** The oldest first. */
const passwordsOf = (device: EdgeDevice): string[] => passwordHashesIn(recordFor(device, undefined).accepted);

export async function revokeDevice(name: string, flags: DeviceFlags): Promise<void> {
  let advice = '';
  const device = await changeDevice(name, flags, (current) => {
    const { spec, metadata } = current;
    const named = `${name} -n ${metadata.namespace}`;
    advice = spec.peer
      ? `Its offer goes, with its Nodes and their pods. To forget it: kubectl delete edgedevice ${named}`
      : `Its Node and pods stay, for new hardware: motelet token create --url URL --replace ${named}`;
    const auth = { passwordHashes: [], publicKeys: [], revoked: true };
    return credentialPatch(current, { revokeOthers: true }, { auth });
  });
  print(flags, { device, revoked: true }, `Revoked every password and key of ${device}.\n${advice}`);
}

export async function approveDevice(name: string, flags: DeviceFlags): Promise<void> {
  let wasWaiting = false;
  const device = await changeDevice(name, flags, (current) => {
    const { spec, status } = current;
    const approved = { awaitingApproval: false };
    // Without a status, only its record can tell whether it had credentials before.
    const mayReturn = status ? status.auth?.approval !== undefined : !hasCredentials(current);
    if (isRevoked(current))
      throw new Error(
        `${name} was revoked; enrol it with "motelet token create --replace", or give it a new password`,
      );
    wasWaiting = spec.awaitingApproval || mayReturn;
    return wasWaiting ? credentialPatch(current, { approve: true }, approved) : specPatch(current, approved);
  });
  print(
    flags,
    { device, approved: true },
    wasWaiting ? `Approved ${device}. It connects within a minute.` : `${device} needs no approval.`,
  );
}

export async function rotatePassword(name: string, flags: RotatePasswordFlags): Promise<void> {
  if (flags.finish) {
    const username = await changeDevice(name, flags, (current) => {
      const hashes = passwordsOf(current);
      if (hashes.length === 0)
        throw new Error(`${name} has no password; run this without --finish to give it one`);
      const all = hashes.map(passwordCredential);
      const change = { grant: all.slice(-1), revoke: all.slice(0, -1) };
      return credentialPatch(current, change, { auth: { passwordHashes: hashes.slice(-1) } });
    });
    return print(flags, { username }, `Only the newest password of ${username} is left.`);
  }
  const { password, hash } = await choosePassword(flags.passwordFile);
  const username = await changeDevice(name, flags, (current) => {
    const hashes = passwordsOf(current);
    if (hashes.length >= MAX_PASSWORDS)
      throw new Error(`it has ${MAX_PASSWORDS} passwords already; retire the old ones with --finish`);
    const auth = { passwordHashes: [...hashes, hash], revoked: null };
    return credentialPatch(current, { grant: [passwordCredential(hash)] }, { auth });
  });
  const shown = password
    ? `The new password of ${username} is shown only this once:\n\n  ${password}\n`
    : `${username} has the new password.`;
  print(
    flags,
    { username, password },
    `${shown}\nThe old one still works. Put the new one on the device, and then run this again with --finish.`,
  );
}

export async function retryInstall(name: string, flags: DeviceFlags): Promise<void> {
  const device = await changeDevice(name, flags, (current) => {
    if (!current.spec.install) throw new Error(`${name} has no install job; it would be spec.install`);
    if (installStateOf(current) === 'due')
      throw new Error(`the install job of ${name} has not ended yet; see motelet status ${name}`);
    return specPatch(current, { install: { attempt: installAttemptOf(current) + 1 } });
  });
  print(
    flags,
    { device, retried: true },
    `${device} runs its install job again, and takes no new pods until that succeeds.`,
  );
}
