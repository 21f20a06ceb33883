import os from 'node:os';
import { isOrdinary } from '../../src/protocol/ip-range.ts';
import { readSystemFile } from './system-info.ts';

/** The kernel's view of the device's network. The tables are the text of /proc/net/route and ipv6_route. */
export interface HostNetwork {
  interfaces: ReturnType<typeof os.networkInterfaces>;
  ipv4Routes: string;
  ipv6Routes: string;
}

/** A container engine's bridges lead to no other machine. */
const ENGINE_BRIDGE = /^(docker|podman|cni|br-|veth)/;

const rowsOf = (table: string): string[][] => table.split('\n').map((line) => line.trim().split(/\s+/));

/** The interfaces that have a default route, IPv4's first, and each family's by metric. */
function uplinksOf({ ipv4Routes, ipv6Routes }: HostNetwork): string[] {
  const ipv4 = rowsOf(ipv4Routes)
    .filter((row) => row[1] === '00000000' && row[7] === '00000000')
    .map((row) => ({ name: row[0] ?? '', metric: Number(row[6]) }));
  const ipv6 = rowsOf(ipv6Routes)
    .filter((row) => row[1] === '00')
    .map((row) => ({ name: row[9] ?? '', metric: parseInt(row[5] ?? '', 16) }));
  return [ipv4, ipv6].flatMap((routes) => routes.sort((a, b) => a.metric - b.metric)).map(({ name }) => name);
}

function readHostNetwork(): HostNetwork {
  return {
    interfaces: os.networkInterfaces(),
    ipv4Routes: readSystemFile('/proc/net/route'),
    ipv6Routes: readSystemFile('/proc/net/ipv6_route'),
  };
}

/**
 * The device's address of each family, IPv4 first. As on a kubelet, they are those of the interface with the
 * default route; without one, of the first that has any. Empty while it is on no network.
 */
export function hostAddresses(network: HostNetwork = readHostNetwork()): string[] {
  const others = Object.keys(network.interfaces).filter((name) => !ENGINE_BRIDGE.test(name));
  const addresses = [...uplinksOf(network), ...others]
    .map((name) =>
      (network.interfaces[name] ?? []).filter((each) => !each.internal && isOrdinary(each.address)),
    )
    .find(({ length }) => length > 0);
  return ['IPv4', 'IPv6'].flatMap(
    (wanted) => addresses?.find(({ family }) => family === wanted)?.address ?? [],
  );
}
