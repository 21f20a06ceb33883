import { readTextFile } from '../formats/text-file.ts';
import { runSimulator } from '../../devices/simulator/simulator.ts';
import { runPlugs } from '../../devices/simulator/plugs.ts';
import { generatePassword } from '../identity/passwords.ts';
import { registerDevice } from '../identity/registration.ts';
import type { KubeClient } from '../kube/client.ts';
import { CONFLICT, ignoring, NOT_FOUND } from '../kube/errors.ts';
import { pathOf } from '../kube/paths.ts';
import { printable } from '../protocol/text.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { SIMULATED_LABEL } from '../resources/names.ts';
import { stopSignal } from '../command-line/stop-signal.ts';
import { VERSION } from '../package/version.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import { withCluster } from './with-cluster.ts';

const PROGRESS_MS = 1000;
const LABELS = { [SIMULATED_LABEL]: 'true' };

export interface SimulateFlags extends ClusterFlags {
  url: string;
  devices: number;
  prefix: string;
  label?: [string, string][];
  caFile?: string;
  keep?: boolean;
  basic?: boolean;
  tasmota?: boolean;
  verbose?: boolean;
}

interface Simulated {
  namespace: string;
  name: string;
  username: string;
  password: string;
}

/** One that an earlier simulation left is taken over. A real device of that name is never touched. */
async function register(
  client: KubeClient,
  namespace: string,
  name: string,
  flags: SimulateFlags,
): Promise<Simulated> {
  const { password, hash } = generatePassword();
  const spec = { node: { labels: { ...Object.fromEntries(flags.label ?? []), ...LABELS } } };
  const creation = registerDevice(client, { namespace, name, passwordHash: hash, labels: LABELS, spec });
  if (!(await ignoring([CONFLICT], creation))) {
    const path = pathOf('edgedevices', { namespace, name });
    const { labels, uid } = (await client.get<EdgeDevice>(path)).metadata;
    if (labels?.[SIMULATED_LABEL] !== 'true') {
      throw new Error(`device ${namespace}/${name} exists and is not simulated; choose another --prefix`);
    }
    await client.patch(path, 'merge', {
      metadata: { uid },
      spec: { ...spec, auth: { passwordHashes: [hash] } },
    });
  }
  return { namespace, name, username: `${namespace}/${name}`, password };
}

async function keepConnected(
  devices: Simulated[],
  { url, ca, basic = false, tasmota, verbose }: SimulateFlags & { ca?: string },
  signal: AbortSignal,
): Promise<void> {
  let line = '';
  let printed = '';
  const print = (): void => {
    if (line !== printed) console.log(line);
    printed = line;
  };
  const onChange = (connected: number, problem?: string): void => {
    line = `${connected} of ${devices.length} simulated devices are connected${problem ? ` (${problem})` : ''}`;
    if (connected === devices.length) print();
  };
  const onStart = (device: string, command: string[]): void => {
    if (verbose) console.log(`${device} starts: ${printable(command.join(' '), 200)}`);
  };
  const progress = setInterval(print, PROGRESS_MS);
  const run = tasmota ? runPlugs : runSimulator;
  await run({ url, ca, devices, version: VERSION, isBasic: basic, onChange, onStart }, signal);
  clearInterval(progress);
}

export function simulate(flags: SimulateFlags): Promise<void> {
  const ca = flags.caFile && readTextFile(flags.caFile, '--ca-file');
  const signal = stopSignal();
  return withCluster(flags, async (client, namespace) => {
    console.log(`Registering ${flags.devices} simulated devices in namespace ${namespace}`);
    const names = Array.from({ length: flags.devices }, (_, index) => `${flags.prefix}-${index + 1}`);
    const results = await Promise.allSettled(names.map((name) => register(client, namespace, name, flags)));
    const devices = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
    const failure = results.find((result) => result.status === 'rejected');
    if (!failure) await keepConnected(devices, { ...flags, ca }, signal);
    if (!flags.keep && devices.length > 0) {
      console.log(`Removing ${devices.length} simulated devices`);
      await Promise.all(
        devices.map((device) => ignoring([NOT_FOUND], client.delete(pathOf('edgedevices', device)))),
      );
    }
    if (failure) throw failure.reason;
  });
}
