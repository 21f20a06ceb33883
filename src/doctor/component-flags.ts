import type { KubeClient } from '../kube/client.ts';
import { FORBIDDEN, ignoring } from '../kube/errors.ts';
import { listAll } from '../kube/list-watch.ts';
import type { Container, Pod } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';

/** By name, without the dashes. A switch with no value is "true". */
export type ComponentFlags = Map<string, string>;

/** Split at spaces too, since some installers wrap the whole command in a shell's. */
export function flagsOf({ command = [], args = [] }: Pick<Container, 'command' | 'args'>): ComponentFlags {
  const argv = [...command, ...args].flatMap((each) => each.split(/\s+/));
  const flags: ComponentFlags = new Map();
  for (const [at, word] of argv.entries()) {
    const [, name, value] = /^--([\w-]+)(?:=(.*))?$/.exec(word) ?? [];
    const next = argv[at + 1];
    if (name) flags.set(name, value ?? (next && !next.startsWith('-') ? next : 'true'));
  }
  return flags;
}

/** The API has no other place for them than the static pod, which kubeadm and its like label so. */
export async function controllerManagerFlags(client: KubeClient): Promise<ComponentFlags | undefined> {
  const selection = {
    path: pathOf('pods', { namespace: 'kube-system' }),
    query: { labelSelector: 'component=kube-controller-manager' },
  };
  const container = (await ignoring([FORBIDDEN], listAll<Pod>(client, selection)))?.items[0]?.spec
    .containers[0];
  return container && flagsOf(container);
}
