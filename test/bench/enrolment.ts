import { observe } from '../support/observer.ts';
import { startSecureFleet } from '../support/secure-fleet.ts';
import { isReady } from '../support/objects.ts';
import type { Context } from '../support/suite.ts';
import { median, percentile, report, timed } from './report.ts';

const SAMPLES = 30;

/** Each sample is a new process with an empty state directory, so it includes starting Node.js and making a key. */
export async function enrolment(context: Context) {
  const fleet = await startSecureFleet(context);
  const untilNodes = await observe(context, fleet, 'nodes');
  const token = await fleet.createToken(`--uses=${SAMPLES}`);
  const samples: number[] = [];
  for (let index = 0; index < SAMPLES; index++) {
    const name = `joiner-${index}`;
    const agent = fleet.agentNamed(context, name);
    samples.push(
      await timed(() => {
        agent.start([`--join=${token}`, `--name=${name}`]);
        return untilNodes((nodes) => isReady(nodes.get(name)));
      }),
    );
    await agent.stop();
  }
  report('agent started with --join to Ready, median', median(samples), 'ms', { under: 1000 });
  report('agent started with --join to Ready, 95th percentile', percentile(samples, 0.95), 'ms', {
    under: 1000,
  });
}
