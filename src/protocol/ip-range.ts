import { isIP, isIPv4 } from 'node:net';
import { Address4, Address6 } from 'ip-address';

/** A block of addresses, as numbers. The families never mix: ::ffff:10.0.0.1 is not in 10.0.0.0/8, as it is for net.BlockList. */
export interface IpRange {
  family: 4 | 6;
  first: bigint;
  size: bigint;
}

const BITS = { 4: 32, 6: 128 };
const ADDRESS = { 4: Address4, 6: Address6 };

/** CIDR notation, or one address. Undefined for anything else, such as an address with a zone. */
export function parseRange(text: string): IpRange | undefined {
  const [, address = '', length] = /^([\da-f.:]+)(?:\/(\d{1,3}))?$/i.exec(text) ?? [];
  const family = isIP(address) as 0 | 4 | 6;
  if (family === 0 || Number(length) > BITS[family]) return undefined;
  const size = 1n << BigInt(BITS[family] - Number(length ?? BITS[family]));
  return { family, size, first: (new ADDRESS[family](address).bigInt() / size) * size };
}

/** In the form that Kubernetes stores. */
export function addressAt({ family, first }: IpRange, offset = 0n): string {
  return ADDRESS[family].fromBigInt(first + offset).correctForm();
}

export function formatRange(range: IpRange): string {
  return `${addressAt(range)}/${BITS[range.family] - range.size.toString(2).length + 1}`;
}

export function overlapping(a: IpRange | undefined, b: IpRange | undefined): boolean {
  if (!a || a.family !== b?.family) return false;
  return a.first < b.first + b.size && b.first < a.first + a.size;
}

/** Whether two ranges or addresses have an address in common. */
export function overlap(one: string, other: string): boolean {
  return overlapping(parseRange(one), parseRange(other));
}

/** This host, link-local, multicast and IPv4-mapped: never a pod's or a Service's. */
const SPECIAL = [
  '0.0.0.0/8',
  '127.0.0.0/8',
  '169.254.0.0/16',
  '224.0.0.0/4',
  '::/127',
  '::ffff:0:0/96',
  'fe80::/10',
  'ff00::/8',
].map(parseRange);

/** Whether it is an address or a range, and all of it is plain unicast. */
export function isOrdinary(text: string): boolean {
  const range = parseRange(text);
  return range !== undefined && !SPECIAL.some((special) => overlapping(special, range));
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIPv4(host) && host.startsWith('127.'));
}
