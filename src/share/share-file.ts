import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { writeDurably } from '../../devices/state/durable-file.ts';
import { GUESTS_DIRECTORY } from './lent-node.ts';

const FILE = 'share.json';

interface Stored {
  version: 1;
  namespace: string;
  guestNamespace: string;
}

export function hasShare(stateDirectory: string): boolean {
  return existsSync(join(stateDirectory, FILE));
}

function read(path: string): Stored {
  let stored: Stored | undefined;
  try {
    stored = JSON.parse(readFileSync(path, 'utf8')) as Stored;
  } catch (cause) {
    throw new Error(`${path} cannot be read; restore it`, { cause });
  }
  if (stored?.version !== 1) throw new Error(`${path} is from a later release; upgrade this one`);
  return stored;
}

/** The name of the guests' namespace, which is chosen at the first start and kept in the state directory. */
export function guestNamespaceIn(stateDirectory: string, namespace: string): string {
  const path = join(stateDirectory, FILE);
  if (!hasShare(stateDirectory)) {
    if (existsSync(join(stateDirectory, 'identity.json')))
      throw new Error(`${stateDirectory} is an agent's; choose another --state-dir`);
    const fresh: Stored = {
      version: 1,
      namespace,
      guestNamespace: `guests-${randomBytes(5).toString('hex')}`,
    };
    writeDurably(path, JSON.stringify(fresh));
  }
  const stored = read(path);
  if (stored.namespace === namespace) return stored.guestNamespace;
  throw new Error(
    `${stateDirectory} shares the devices of ${stored.namespace}; pass -n ${stored.namespace}, or another --state-dir`,
  );
}

/** Leaves the directory as it was before the share. */
export function forgetShare(stateDirectory: string): void {
  for (const name of [GUESTS_DIRECTORY, 'identity.json', FILE, 'agent.lock'])
    rmSync(join(stateDirectory, name), { recursive: true, force: true });
}

export function forgetUnusedShare(stateDirectory: string): void {
  if (!existsSync(join(stateDirectory, 'identity.json'))) forgetShare(stateDirectory);
}
