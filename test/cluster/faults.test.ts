import { DEVICE_NAMES, FAST_CONTROLLERS, runJobsUnderFaults } from '../support/faults.ts';
import { startFleet } from '../support/fleet.ts';
import { linkedAgent } from '../support/linked-agent.ts';
import { suite } from '../support/suite.ts';

const test = suite('Jobs under faults', { timeoutMs: 600_000 });

test('500 Jobs each run once with the right exit code and log, while links are cut and processes killed', async (context) => {
  const fleet = await startFleet(context, { controlPlane: FAST_CONTROLLERS });
  const devices = await Promise.all(
    DEVICE_NAMES.map((name) => linkedAgent(context, fleet, name, { connectivity: { offlineAfter: '1s' } })),
  );
  await runJobsUnderFaults(context, fleet, {
    jobs: 500,
    devices,
    gateways: [{ kill: () => fleet.gateway.kill(), start: fleet.startGateway }],
  });
});

test.run();
