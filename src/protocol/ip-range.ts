import { isIP, isIPv4 } from 'node:net';

/** A block of addresses, as numbers. */
export interface IpRange {
  family: 4 | 6;
  first: bigint;
  size: bigint;
}

const BITS = { 4: 32, 6: 128 };

function numberOf(address: string, family: 4 | 6): bigint {
  if (family === 4) return address.split('.').reduce((sum, part) => (sum << 8n) + BigInt(part), 0n);
  const [head = [], tail = []] = canonicalIPv6(address)
    .split('::')
    .map((side) => (side ? side.split(':') : []));
  const groups = [...head, ...Array<string>(8 - head.length - tail.length).fill('0'), ...tail];
  return groups.reduce((sum, group) => (sum << 16n) + BigInt(`0x${group}`), 0n);
}

function canonicalIPv6(address: string): string {
  return new URL(`http://[${address}]`).hostname.slice(1, -1);
}

/** CIDR notation, or one address. Undefined for anything else. */
export function parseRange(text: string): IpRange | undefined {
  const [, address = '', length] = /^([\da-f.:]+)(?:\/(\d{1,3}))?$/i.exec(text) ?? [];
  const family = isIP(address) as 0 | 4 | 6;
  if (family === 0 || Number(length) > BITS[family]) return undefined;
  const size = 1n << BigInt(BITS[family] - Number(length ?? BITS[family]));
  return { family, size, first: (numberOf(address, family) / size) * size };
}

/** In the form that Kubernetes stores. */
export function addressAt({ family, first }: IpRange, offset = 0n): string {
  const digits = (first + offset).toString(16).padStart(BITS[family] / 4, '0');
  return family === 4
    ? Buffer.from(digits, 'hex').join('.')
    : canonicalIPv6(digits.replace(/(.{4})(?!$)/g, '$1:'));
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
];

/** Whether it is an address or a range, and all of it is plain unicast. */
export function isOrdinary(text: string): boolean {
  return parseRange(text) !== undefined && !SPECIAL.some((range) => overlap(range, text));
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIPv4(host) && host.startsWith('127.'));
}
