import { bootIn, type Boot } from './boot.ts';
import type { Watch } from './watch.ts';

export async function restart(watch: Watch): Promise<void> {
  const before = bootIn(await watch.gather('Status 1'));
  await watch.job.checkpoint({ job: 'restart', ...before });
  await watch.send('Restart 1');
  await proveRestart(watch, before);
}

/** A new connection alone proves nothing, as the link may only have dropped. */
export async function proveRestart(watch: Watch, before: Boot): Promise<void> {
  do await watch.untilBack('a new boot', () => watch.hasSeenBoot);
  while (!(await watch.hasRestarted(before)));
  watch.job.print('Tasmota has booted again.');
}
