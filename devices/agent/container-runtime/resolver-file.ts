import type { wire } from '../../../src/protocol/envelope.ts';
import { overlap } from '../../../src/protocol/ip-range.ts';
import { readSystemFile } from '../../system/system-info.ts';

/** The C library reads no more. */
const MAX_SERVERS = 3;

const valuesOf = (text: string, keyword: string): string[][] =>
  [...text.matchAll(new RegExp(`^[ \\t]*(?:${keyword})[ \\t]+([^#;\\r\\n]*)`, 'gm'))].map(([, values = '']) =>
    values.trim().split(/\s+/),
  );

const isLoopback = (server: string): boolean => overlap('127.0.0.0/8', server) || server === '::1';

/** A pod with a network of its own cannot reach a resolver on the device's loopback, so it gets that one's servers. */
export function deviceResolverFile(isHostNetwork: boolean): string {
  const own = readSystemFile('/etc/resolv.conf');
  const isReachable = isHostNetwork || !valuesOf(own, 'nameserver').flat().every(isLoopback);
  return isReachable ? own : readSystemFile('/run/systemd/resolve/resolv.conf') || own;
}

/** A pod's /etc/resolv.conf: the device's settings, with the pod's laid over them. */
export function resolverFile(sandbox: wire.Sandbox.$Properties, devices: string): string {
  const dns = sandbox.dns ?? {};
  const { hostNetwork } = sandbox;
  const base = dns.alone ? '' : devices;
  const usable = valuesOf(base, 'nameserver')
    .flat()
    .filter((server) => hostNetwork || !isLoopback(server));
  const servers = [...new Set([...usable, ...(dns.servers ?? [])])].slice(0, MAX_SERVERS);
  const searches = [...new Set([...(valuesOf(base, 'search|domain').at(-1) ?? []), ...(dns.searches ?? [])])];
  const options = [...valuesOf(base, 'options').flat(), ...(dns.options ?? [])];
  const lastOfEach = [...new Map(options.map((option) => [option.split(':')[0], option])).values()];
  const lines = [
    ['search', ...searches],
    ...servers.map((server) => ['nameserver', server]),
    ['options', ...lastOfEach],
  ];
  return lines.map((words) => (words.length > 1 ? `${words.join(' ')}\n` : '')).join('');
}
