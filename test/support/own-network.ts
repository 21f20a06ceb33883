// Imported first, this runs the rest of the file in namespaces of its own, so that it can make networks and mounts
// without touching the machine's, and so that no container outlives it. Without root it changes nothing.
import { spawnSync } from 'node:child_process';
import { OWN_NETWORK_VARIABLE } from './borrowed-plane.ts';

const UNSHARE = ['--net', '--pid', '--mount-proc', '--kill-child'];

/** On the loopback: the one address that devices have a route to, and one that they have not. */
export const GATEWAY_ADDRESS = '10.200.0.1';
export const CLUSTER_ADDRESS = '10.200.0.9';
export const hasOwnNetwork = OWN_NETWORK_VARIABLE in process.env;

if (!hasOwnNetwork && spawnSync('unshare', [...UNSHARE, 'ip', 'link']).status === 0) {
  const addresses = [GATEWAY_ADDRESS, CLUSTER_ADDRESS].map((address) => `ip address add ${address} dev lo`);
  // The shell stays, as the process that reaps orphans.
  const script = `ip link set lo up && ${addresses.join(' && ')} && "$@"; exit $?`;
  const command = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const env = { ...process.env, [OWN_NETWORK_VARIABLE]: '' };
  process.exit(
    spawnSync('unshare', [...UNSHARE, 'sh', '-c', script, 'sh', ...command], { env, stdio: 'inherit' })
      .status ?? 1,
  );
}
