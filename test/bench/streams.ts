import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { startChild } from '../../src/dev/child.ts';
import { freePort } from '../../src/dev/ports.ts';
import { startDevice } from '../support/devices.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { run } from '../support/motelet.ts';
import { path } from '../support/objects.ts';
import type { Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { median, report, timed } from './report.ts';

const MIB = 128;
const ROUNDS = 7;
const EXECS = 60;

async function startBaseline({ defer }: Context, fleet: Fleet) {
  const port = await freePort();
  const args = ['--import', 'tsx', 'test/bench/local-kubelet.ts', fleet.gatewayKubeconfig, String(port)];
  const child = startChild({
    name: 'baseline',
    command: process.execPath,
    args,
    logFile: join(fleet.directory, 'logs', 'baseline.log'),
  });
  defer(() => child.stop());
  const status = {
    addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
    daemonEndpoints: { kubeletEndpoint: { Port: port } },
  };
  await fleet.create('nodes', 'local', { status });
  await fleet.runPod('local', 'local', '', { tolerations: [{ operator: 'Exists' }] });
  await fleet.admin.patch(path('pods', 'local', 'status'), 'merge', { status: { phase: 'Running' } });
  await until('the baseline', async () => (await fleet.kubectl(['exec', 'local', '--', 'true'])).code === 0);
}

/** Our agent against the same kubelet server without MQTT, taking turns so that both meet the same noise. */
export async function streams(context: Context) {
  const fleet = await startFleet(context);
  await startDevice(context, fleet, 'agent', await fleet.addDevice('agent'));
  await startBaseline(context, fleet);
  const file = join(fleet.directory, 'payload');
  await run('sh', ['-c', `head -c ${MIB}M /dev/urandom > ${file}`]);

  async function compare(rounds: number, script: string, env = {}) {
    const samples = { local: [] as number[], agent: [] as number[] };
    for (let round = -1; round < rounds; round++) {
      for (const [pod, times] of Object.entries(samples)) {
        const variables = { PATH: process.env.PATH, POD: pod, FILE: file, ...env };
        const time = await timed(async () => {
          const shell = spawn('sh', ['-c', script, 'sh', fleet.binaries.kubectl, ...fleet.kubectlFlags], {
            env: variables,
            stdio: 'inherit',
          });
          if ((await once(shell, 'exit'))[0] !== 0) throw new Error(`${script} failed on ${pod}`);
        });
        if (round >= 0) times.push(time);
      }
    }
    return { local: median(samples.local), agent: median(samples.agent) };
  }

  const exec = await compare(EXECS, 'exec "$@" exec $POD -- true');
  report('exec without MQTT, with the start of kubectl', exec.local, 'ms');
  report('added by our agent', exec.agent - exec.local, 'ms', { under: 10 });

  const transfers = {
    out: 'exec "$@" exec $POD -- cat $FILE > /dev/null',
    in: 'exec "$@" exec -i $POD -- sh -c "cat > /dev/null" < $FILE',
  };
  for (const [transport, flag] of Object.entries({ WebSocket: 'true', SPDY: 'false' })) {
    for (const [direction, script] of Object.entries(transfers)) {
      const { local, agent } = await compare(ROUNDS, script, { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: flag });
      const rate = (ms: number) => Math.round((MIB * 1000) / ms);
      report(
        `${direction}, ${transport}: ${rate(agent)} against ${rate(local)} MiB/s`,
        (100 * local) / agent,
        '%',
        { atLeast: 70 },
      );
    }
  }
}
