import { addDevices, FAST_CONTROLLERS, runJobsUnderFaults } from '../support/faults.ts';
import { startFleet } from '../support/fleet.ts';
import { suite } from '../support/suite.ts';

const test = suite('Jobs under faults', { timeoutMs: 600_000 });

test('500 Jobs each end with a true outcome and none runs twice unreported, through every kind of fault', async (context) => {
  const fleet = await startFleet(context, { controlPlane: FAST_CONTROLLERS });
  await runJobsUnderFaults(context, fleet, {
    jobs: 500,
    logins: await addDevices(fleet),
    gateways: [{ kill: () => fleet.gateway.kill(), start: fleet.startGateway }],
  });
});

test.run();
