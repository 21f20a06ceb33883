import os from 'node:os';
import { wire } from '../../../src/protocol/envelope.ts';
import { HOST_IP_MARKS, POD_IP_MARKS } from '../../../src/protocol/vocabulary.ts';
import { hostAddresses } from '../../system/host-addresses.ts';
import { CannotStart } from './runtime.ts';

/** After a boot, DHCP or a modem may take this long. A device that has no network by then runs its pods without. */
const NETWORK_WAIT_SECONDS = 120;

type Fill = (text: string) => string;

/** `addresses` is called only for a text that has a mark. */
function filler(marks: typeof POD_IP_MARKS, addresses: () => string[]): Fill {
  return (text) =>
    text.replaceAll(marks.first, () => addresses()[0] ?? '').replaceAll(marks.all, () => addresses().join());
}

/** Throws CannotStart while the device may yet get an address. */
export function hostAddressesToUse(found: string[], uptimeSeconds: number): string[] {
  if (found.length > 0) return found;
  if (uptimeSeconds < NETWORK_WAIT_SECONDS) throw new CannotStart('the device has no address yet');
  return ['127.0.0.1'];
}

const fillHost: Fill = filler(HOST_IP_MARKS, () => hostAddressesToUse(hostAddresses(), os.uptime()));

function fillValues(env: Record<string, string>, fill: Fill): Record<string, string> {
  return Object.fromEntries(Object.entries(env).map(([name, value]) => [name, fill(value)]));
}

function fillContainer(container: wire.ContainerSpec, fill: Fill): wire.ContainerSpec {
  const copy = wire.ContainerSpec.decode(wire.ContainerSpec.encode(container).finish());
  copy.command = copy.command.map(fill);
  copy.env = fillValues(copy.env, fill);
  if (copy.oci) copy.oci.args = copy.oci.args?.map(fill);
  for (const mount of copy.mounts) mount.subPath &&= fill(mount.subPath);
  return copy;
}

/** Throws CannotStart if it needs an address for which it is worth waiting. */
export function withHostAddresses(container: wire.ContainerSpec): wire.ContainerSpec {
  return fillContainer(container, fillHost);
}

export function withPodAddresses(container: wire.ContainerSpec, addresses: string[]): wire.ContainerSpec {
  return fillContainer(
    container,
    filler(POD_IP_MARKS, () => addresses),
  );
}

/** For a pod that the gateway runs command by command. Its link is up, so there is no network to wait for. */
export function commandWithHostAddresses({ command, envs }: wire.ExecOrAttachCmd): {
  command: string[];
  envs: Record<string, string>;
} {
  const fill = filler(HOST_IP_MARKS, () => hostAddressesToUse(hostAddresses(), Infinity));
  return { command: command.map(fill), envs: fillValues(envs, fill) };
}
