import { chmodSync, writeFileSync } from 'node:fs';
import type { wire } from '../../../src/protocol/envelope.ts';
import { bootId, readSystemFile } from '../../system/system-info.ts';

const LOCALHOST = '127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback';

/** A pod's /etc/hosts. With no addresses of its own it is in the device's network, and starts from the device's. */
export function hostsFile(
  { sandbox, hostAliases, services }: wire.PodSpec,
  addresses: string[] = [],
): string {
  const ownNames = [...new Set([...(sandbox?.aliases ?? []), sandbox?.hostname])];
  const entries = [
    ...addresses.map((address) => ({ address, names: ownNames })),
    ...hostAliases,
    ...services,
  ];
  const base = (addresses.length === 0 && readSystemFile('/etc/hosts')) || LOCALHOST;
  return [base, ...entries.map(({ address, names }) => [address, ...names].join('\t')), ''].join('\n');
}

/** In place, because a container has the file itself mounted. Its own edits stay until ours change. */
export function rewrite(path: string, text: string): void {
  const written = `${bootId()}\n${text}`.trim();
  if (readSystemFile(`${path}.written`) === written) return;
  writeFileSync(path, text);
  chmodSync(path, 0o644);
  writeFileSync(`${path}.written`, written);
}
