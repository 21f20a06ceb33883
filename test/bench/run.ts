// Runs every benchmark, or those whose name begins with an argument, each on a control plane of its own.
import { spawnSync } from 'node:child_process';
import { cpus, totalmem } from 'node:os';
import { dashboard } from './dashboard.ts';
import { enrolment } from './enrolment.ts';
import { failover } from './failover.ts';
import { fieldLink } from './field-link.ts';
import { fleetJob } from './fleet-job.ts';
import { fleetStore } from './fleet-store.ts';
import { flood } from './flood.ts';
import { idleAgent } from './idle-agent.ts';
import { latency } from './latency.ts';
import { massJoin } from './mass-join.ts';
import { peripherals } from './peripherals.ts';
import { measure, missedTargets } from './report.ts';
import { idleFleet, mutualTls, tenThousand } from './scale.ts';
import { sharedConfig } from './shared-config.ts';
import { soak } from './soak.ts';
import { stockFleet } from './stock.ts';
import { streams } from './streams.ts';
import { integrity, slowLink, stalledReader } from './transfers.ts';

async function containers() {
  const args = [...process.execArgv, 'test/bench/containers.ts'];
  if (spawnSync(process.execPath, args, { stdio: 'inherit' }).status !== 0) missedTargets.push('containers');
}

const BENCHMARKS = {
  latency,
  containers,
  'scale-idle': idleFleet,
  'scale-tls': mutualTls,
  'scale-join': massJoin,
  'scale-failover': failover,
  'scale-10000': tenThousand,
  soak,
  'fleet-store': fleetStore,
  'fleet-job': fleetJob,
  dashboard,
  streams,
  integrity,
  'stalled-reader': stalledReader,
  'slow-link': slowLink,
  'field-link': fieldLink,
  'shared-config': sharedConfig,
  'idle-agent': idleAgent,
  join: enrolment,
  flood,
  peripherals,
  stock: stockFleet,
};

const wanted = process.argv.slice(2);
const selected = Object.entries(BENCHMARKS).filter(
  ([name]) => !wanted.length || wanted.some((part) => name.startsWith(part)),
);
if (selected.length === 0) throw new Error(`The benchmarks are: ${Object.keys(BENCHMARKS).join(', ')}`);

process.once('SIGINT', () => process.exit(130));
console.log(
  `${cpus().length} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node.js ${process.version}`,
);
for (const [name, benchmark] of selected) {
  console.log(`\n${name}`);
  await measure(benchmark);
}
console.log(missedTargets.length === 0 ? '\nEvery target is met.' : `\nMissed: ${missedTargets.join('; ')}`);
process.exit(missedTargets.length === 0 ? 0 : 1);
