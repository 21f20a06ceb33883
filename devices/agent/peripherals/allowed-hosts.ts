import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import { overlap, parseRange } from '../../../src/protocol/ip-range.ts';

export interface HostRule {
  /** A name, an address or a range. */
  host: string;
  port: number | undefined;
}

const NAME = /^[a-z\d_][\w.-]{0,252}$/;

const canonical = (host: string): string => host.toLowerCase().replace(/\.$/, '');

export function parseHostRule(text: string): HostRule {
  // A bare IPv6 address ends in what looks like a port.
  const [, written = text, port] = parseRange(text) ? [] : (/^(.+):(\d+)$/.exec(text) ?? []);
  const host = canonical(written.replace(/^\[(.+)\]/, '$1'));
  const isName = NAME.test(host) && !/^[\d.]+$/.test(host);
  if (!(isName || parseRange(host)) || Number(port) < 1 || Number(port) > 65_535)
    throw new Error(`--peripheral-host ${text} must be a name, an address or a CIDR, with an optional :PORT`);
  return { host, port: port === undefined ? undefined : Number(port) };
}

export async function allowedAddress(rules: HostRule[], host: string, port: number): Promise<string> {
  const hosts = rules.filter((rule) => (rule.port ?? port) === port).map((rule) => rule.host);
  const ranges = hosts.filter((allowed) => parseRange(allowed));
  const name = canonical(host);
  const isName = !isIP(name) && NAME.test(name);
  if (isName && hosts.includes(name)) return addressOf(host);

  let addresses = isIP(name) ? [name] : [];
  // A failed look-up reads as a refusal, which tells nothing about the names at the site.
  if (isName && ranges.length > 0) addresses = await addressesOf(host).catch(() => []);
  const address = addresses.find((candidate) => ranges.some((range) => overlap(range, candidate)));
  if (address !== undefined) return address;
  throw new Error(
    `${host} port ${port} is not allowed on this device; its owner can allow it with the agent's --peripheral-host`,
  );
}

async function addressOf(name: string): Promise<string> {
  const [address] = await addressesOf(name).catch(() => []);
  if (address === undefined) throw new Error(`cannot find the address of ${name}`);
  return address;
}

/** IPv4 first, since few controllers listen on IPv6. */
async function addressesOf(name: string): Promise<string[]> {
  const found = await lookup(name, { all: true });
  return found.toSorted((a, b) => a.family - b.family).map(({ address }) => address);
}
