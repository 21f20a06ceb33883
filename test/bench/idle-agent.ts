import { readFileSync } from 'node:fs';
import { readProcessTable, treeOf } from '../../devices/system/process-table.ts';
import { startFleet } from '../support/fleet.ts';
import { measureIdleLink } from '../support/idle-link.ts';
import type { Context } from '../support/suite.ts';
import { report } from './report.ts';

const read = (pid: number, file: string) => readFileSync(`/proc/${pid}/${file}`, 'utf8');

/** In real time and with every default, so it takes over seven minutes. */
export async function idleAgent(context: Context) {
  const fleet = await startFleet(context);
  const { agent, megabytesAMonth, statusWrites } = await measureIdleLink(context, fleet, {
    reports: 2,
    speedUp: 1,
  });
  report("the agent's resident memory, with five pods", agent.residentBytes() / 2 ** 20, 'MiB', {
    under: 70,
  });
  const helpers = treeOf(agent.child.pid, readProcessTable()).filter(({ pid }) =>
    /^(sh|dd)\n/.test(read(pid, 'comm')),
  );
  const kibibytes = helpers.reduce(
    (sum, { pid }) => sum + Number(/^Pss:\s+(\d+)/m.exec(read(pid, 'smaps_rollup'))![1]),
    0,
  );
  report(`its ${helpers.length} shells and copiers, by proportional set size`, kibibytes / 1024, 'MiB');
  report('on the link in 30 days, with TLS and TCP/IP', megabytesAMonth, 'MB', { under: 15 });
  report('status writes meanwhile', statusWrites, '', { under: 1 });
}
