import { join } from 'node:path';
import { packageFile } from '../../src/package/package-file.ts';
import type { Fleet } from './fleet.ts';
import { service } from './motelet.ts';
import type { Context } from './suite.ts';

/** Resolves to a way to make `motelet share` processes, which run under deploy/share-rbac.yaml. */
export async function lenderOn(fleet: Fleet) {
  await fleet.kubectl(['apply', '-f', packageFile('deploy/share-rbac.yaml')]);
  const account = {
    namespace: 'motelet-system',
    name: 'motelet-share',
    file: join(fleet.directory, 'share.kubeconfig'),
  };
  const kubeconfig = await fleet.plane.writeServiceAccountKubeconfig(account);
  return function shareNamed({ defer }: Context, name: string, flags: string[]) {
    const stateDirectory = join(fleet.directory, 'shares', name);
    const own = [
      `--kubeconfig=${kubeconfig}`,
      '--namespace=default',
      `--state-dir=${stateDirectory}`,
      `--name=${name}`,
    ];
    const share = service(`share-${name}`, ['share', ...own, ...flags], fleet.directory);
    defer(() => share.stop());
    share.start();
    return Object.assign(share, { stateDirectory });
  };
}
