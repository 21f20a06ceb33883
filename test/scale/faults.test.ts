import { addDevices, FAST_CONTROLLERS, runJobsUnderFaults } from '../support/faults.ts';
import { startFleet, type Fleet, type Login } from '../support/fleet.ts';
import { startMosquitto } from '../support/mosquitto.ts';
import { startBalancer, startReplica, type Replica } from '../support/replicas.ts';
import { suite, type Context } from '../support/suite.ts';

const test = suite('Jobs under faults, past one gateway', { timeoutMs: 900_000 });
const JOBS = Number(process.env.MOTELET_TEST_JOBS ?? 100);

async function prepare(context: Context, count: number, flags: string[]) {
  const fleet = await startFleet(context, { controlPlane: FAST_CONTROLLERS });
  const logins = await addDevices(fleet);
  await fleet.gateway.stop();
  const replicas: Replica[] = [];
  while (replicas.length < count) replicas.push(await startReplica(context, fleet, flags));
  return { fleet, logins, replicas };
}

async function trouble(context: Context, fleet: Fleet, logins: Login[], replicas: Replica[]) {
  const gateways = replicas.map((replica) => ({ kill: () => replica.kill(), start: replica.startAgain }));
  await runJobsUnderFaults(context, fleet, { jobs: JOBS, logins, gateways });
}

test(`${JOBS} Jobs each end with a true outcome with three replicas behind haproxy`, async (context) => {
  const { fleet, logins, replicas } = await prepare(context, 3, []);
  const { url } = await startBalancer(context, replicas);
  await trouble(
    context,
    fleet,
    logins.map((login) => ({ ...login, url })),
    replicas,
  );
});

test(`${JOBS} Jobs each end with a true outcome with two replicas behind Mosquitto`, async (context) => {
  const broker = await startMosquitto(context);
  const { fleet, logins, replicas } = await prepare(context, 2, broker.gatewayFlags);
  await trouble(context, fleet, await broker.admit(logins), replicas);
});

test.run();
