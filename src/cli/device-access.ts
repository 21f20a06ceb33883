import { readPasswordFile } from '../../devices/agent/text-file.ts';
import { generatePassword, hashChosenPassword } from '../identity/passwords.ts';
import { CONFLICT, ignoring } from '../kube/errors.ts';
import { keyOf } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { installStateOf } from '../resources/device-phase.ts';
import { MOST_PASSWORDS, type EdgeDevice, type EdgeDeviceSpecInput } from '../resources/edge-device.ts';
import { getNamed, print, withCluster } from './connect.ts';
import type { ClusterFlags } from './flags.ts';

export interface DeviceFlags extends ClusterFlags {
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

/** Patches the spec with what `change` makes of it, and resolves to the device's key. */
function changeDevice(
  name: string,
  flags: ClusterFlags,
  change: (device: EdgeDevice) => EdgeDeviceSpecInput,
): Promise<string> {
  return withCluster(flags, async (client, namespace) => {
    for (;;) {
      const device = await getNamed<EdgeDevice>(client, 'edgedevices', { namespace, name });
      const patch = { metadata: { resourceVersion: device.metadata.resourceVersion }, spec: change(device) };
      if (await ignoring([CONFLICT], client.patch(pathOf('edgedevices', device.metadata), 'merge', patch)))
        return keyOf(device);
    }
  });
}

export async function revokeDevice(name: string, flags: DeviceFlags): Promise<void> {
  let advice = '';
  const device = await changeDevice(name, flags, ({ spec, metadata }) => {
    const named = `${name} -n ${metadata.namespace}`;
    advice = spec.peer
      ? `Its offer goes, with its Nodes and their pods. To forget it: kubectl delete edgedevice ${named}`
      : `Its Node and pods stay, for new hardware: motelet token create --url URL --replace ${named}`;
    return { auth: { passwordHashes: [], publicKeys: [], revoked: true } };
  });
  print(flags, { device, revoked: true }, `Revoked every password and key of ${device}.\n${advice}`);
}

export async function approveDevice(name: string, flags: DeviceFlags): Promise<void> {
  let wasWaiting = false;
  const device = await changeDevice(name, flags, ({ spec }) => {
    wasWaiting = spec.awaitingApproval;
    return { awaitingApproval: false };
  });
  print(
    flags,
    { device, approved: true },
    wasWaiting ? `Approved ${device}. It connects within a minute.` : `${device} needs no approval.`,
  );
}

export async function rotatePassword(name: string, flags: RotatePasswordFlags): Promise<void> {
  if (flags.finish) {
    const username = await changeDevice(name, flags, ({ spec: { auth } }) => {
      if (auth.passwordHashes.length === 0)
        throw new Error(`${name} has no password; run this without --finish to give it one`);
      return { auth: { passwordHashes: auth.passwordHashes.slice(-1) } };
    });
    return print(flags, { username }, `Only the newest password of ${username} is left.`);
  }
  const { password, hash } = await choosePassword(flags.passwordFile);
  const username = await changeDevice(name, flags, ({ spec: { auth } }) => {
    if (auth.passwordHashes.length >= MOST_PASSWORDS)
      throw new Error(`it has ${MOST_PASSWORDS} passwords already; retire the old ones with --finish`);
    return { auth: { passwordHashes: [...auth.passwordHashes, hash] } };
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
    const { install } = current.spec;
    if (!install) throw new Error(`${name} has no install job; it would be spec.install`);
    if (installStateOf(current) === 'due')
      throw new Error(`the install job of ${name} has not ended yet; see motelet status ${name}`);
    return { install: { attempt: install.attempt + 1 } };
  });
  print(
    flags,
    { device, retried: true },
    `${device} runs its install job again, and takes no new pods until that succeeds.`,
  );
}
