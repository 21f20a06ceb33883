import { pathToFileURL } from 'node:url';
import { agentLog as log } from '../../client/log.ts';
import { isRunning } from '../../system/helper.ts';
import { lockHolder } from '../../state/state-lock.ts';
import type { Bundles } from './bundles.ts';
import { beginProbation, describeError, probationOf } from './probation.ts';
import { isOnTrial } from './trial.ts';

/** In this process, so that it needs no service manager, and takes the memory of one agent. */
async function handOverTo(file: string): Promise<void> {
  // A module runs only once for each URL.
  await import(`${pathToFileURL(file).href}?${performance.now()}`);
}

/**
 * Runs the newest agent that does not keep failing, to its end. If that is this one and `mayBeOwn`,
 * it resolves to false at once, for the caller to go on.
 */
export async function launch(bundles: Bundles, { mayBeOwn }: { mayBeOwn: boolean }): Promise<boolean> {
  for (let start = bundles.beginStart(); ;) {
    // The installed agent would find the record as it was, and only start this one again.
    if (mayBeOwn && !start.isRecorded && !bundles.isInstalled) return false;
    if (start.rollback)
      log.warn('an upgraded agent keeps failing; starting the one before it', start.rollback);
    const probation = beginProbation(bundles, start);
    if (mayBeOwn && start.checksum === bundles.own) return false;
    try {
      await handOverTo(start.file);
      return true;
    } catch (error) {
      if (probation.hasComeUp() || start.isInstalled) throw error;
      probation.abandon();
      start = bundles.beginStart({ start, reason: `it threw as it started (${describeError(error)})` });
    }
  }
}

/**
 * Runs the agent that an upgrade has brought to its end, and resolves to whether there was one. Call it before
 * much of this one is loaded. An installed agent that knows no probation leaves that to the one it starts.
 */
export async function runSuccessor(bundles: Bundles, mayUpgrade: boolean): Promise<boolean> {
  if (isOnTrial() || !bundles.hasUpgrades || probationOf(bundles.own)) return false;
  // The caller refuses to run beside it, and that is no failed start of an upgrade.
  if (isRunning(lockHolder(bundles.stateDirectory))) return false;
  if (mayUpgrade) return launch(bundles, { mayBeOwn: true });
  const installed = bundles.isInstalled ? undefined : bundles.installedFile();
  log.warn('"upgrade" is no longer in --allow; running the installed agent');
  bundles.forget();
  if (bundles.isInstalled) return false;
  if (!installed)
    throw new Error('"upgrade" is no longer in --allow; start the agent again to run the installed one');
  await handOverTo(installed);
  return true;
}
