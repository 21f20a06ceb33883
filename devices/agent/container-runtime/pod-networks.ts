import os from 'node:os';
import { addressAt, formatRange, overlap, parseRange, type IpRange } from '../../../src/protocol/ip-range.ts';
import { shortHash } from '../../../src/protocol/pod-hashes.ts';
import { KeyedMutex } from '../../../src/protocol/keyed-mutex.ts';
import { OWNER_LABEL, type Containers } from '../engine/containers.ts';

/** For a device that the cluster gave no range: one /24 of this that nothing here uses. */
const FALLBACK = '10.213';
/** The first two addresses are the network's and the device's, and the last is for broadcasts. */
const RESERVED = { head: 2n, tail: 1n };

interface ListedNetwork {
  Id: string;
  Name: string;
  Labels: Record<string, string> | null;
  IPAM?: { Config?: { Subnet?: string }[] | null };
}

export interface Attachment {
  network: string;
  addresses: string[];
}

const subnetsOf = ({ IPAM }: ListedNetwork): string[] =>
  (IPAM?.Config ?? []).flatMap(({ Subnet }) => Subnet ?? []);

function unusedRange(networks: ListedNetwork[]): string {
  const local = Object.values(os.networkInterfaces()).flatMap((each) => each ?? []);
  const used = [...networks.flatMap(subnetsOf), ...local.flatMap(({ cidr }) => cidr ?? [])];
  const candidates = Array.from({ length: 256 }, (_, index) => `${FALLBACK}.${index}.0/24`);
  const free = candidates.find((range) => !used.some((other) => overlap(range, other)));
  if (!free) throw new Error(`${FALLBACK}.0.0/16 is in use here; set the EdgeDevice's spec.pod.ipv4CIDR`);
  return free;
}

/** The device's bridge network and its addresses. We choose them, so that a pod keeps its own through a reboot. */
export class PodNetworks {
  readonly #containers: Containers;
  readonly #addresses = new Map<string, string[]>();
  readonly #mutex = new KeyedMutex();
  /** An address that has just been given up is the last to be used again. */
  #next = 0n;

  constructor(containers: Containers) {
    this.#containers = containers;
  }

  addressesOf(podUid: string): string[] | undefined {
    return this.#addresses.get(podUid);
  }

  reserve(podUid: string, addresses: string[]): void {
    this.#addresses.set(podUid, addresses);
  }

  release(podUid: string): void {
    this.#addresses.delete(podUid);
  }

  /** The pod keeps the addresses that it has, if they are still in the ranges. */
  async attach(podUid: string, ranges: string[]): Promise<Attachment> {
    const { network, subnets } = await this.#mutex.take(() => this.#provide(ranges));
    const addresses = subnets.map(
      (subnet) =>
        this.#addresses.get(podUid)?.find((address) => overlap(subnet, address)) ??
        this.#freeAddress(parseRange(subnet) as IpRange),
    );
    this.#addresses.set(podUid, addresses);
    return { network, addresses };
  }

  #freeAddress(range: IpRange): string {
    const taken = new Set([...this.#addresses.values()].flat());
    const usable = range.size - RESERVED.head - RESERVED.tail;
    for (let tries = 0n; tries < usable; tries++) {
      const address = addressAt(range, RESERVED.head + (this.#next++ % usable));
      if (!taken.has(address)) return address;
    }
    throw new Error(`no address is left in ${formatRange(range)}`);
  }

  async #provide(ranges: string[]): Promise<{ network: string; subnets: string[] }> {
    const { client, owner } = this.#containers;
    const network = `motelet-${owner}-${shortHash(Buffer.from(ranges.join())).slice(0, 8)}`;
    const networks = await client.call<ListedNetwork[]>({ path: '/networks' });
    const existing = networks.find(({ Name }) => Name === network);
    if (existing) return { network, subnets: ranges.length > 0 ? ranges : subnetsOf(existing) };
    // Those of earlier ranges go, but for one that the engine says is in use.
    for (const { Id } of networks.filter(({ Labels }) => Labels?.[OWNER_LABEL] === owner))
      await client.call({ method: 'DELETE', path: `/networks/${Id}` }).catch(() => {});
    const subnets = ranges.length > 0 ? ranges : [unusedRange(networks)];
    const body = {
      Name: network,
      Driver: 'bridge',
      EnableIPv6: subnets.some((subnet) => subnet.includes(':')),
      IPAM: { Config: subnets.map((Subnet) => ({ Subnet })) },
      Labels: { [OWNER_LABEL]: owner },
    };
    await client.call({ method: 'POST', path: '/networks/create', body });
    return { network, subnets };
  }
}
