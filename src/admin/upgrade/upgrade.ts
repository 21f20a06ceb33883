import { devices as counted } from '../../controllers/fleet-jobs/verdict.ts';
import { labelsOf } from '../../fleet/store/entry.ts';
import { Credentials } from '../../kube/credentials.ts';
import { listAll } from '../../kube/list-watch.ts';
import { pathOf } from '../../kube/paths.ts';
import { matchesSelector } from '../../kube/selectors.ts';
import { Informer } from '../../kube/informer.ts';
import { isOwnDevice } from '../../resources/advertisement.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import type { LabelSelector } from '../../resources/schema.ts';
import { createLogger } from '../../telemetry/logger.ts';
import { inOrder, screen, someOf } from '../../views/columns.ts';
import { print, withCluster } from '../connect.ts';
import { entriesFor } from '../../views/device-entries.ts';
import type { ClusterFlags } from '../../command-line/flags.ts';
import { progressDisplay } from '../../command-line/progress.ts';
import { stopSignal } from '../../command-line/stop-signal.ts';
import { outcomeWithoutTrying, upgradeOne, type Means, type Outcome } from './one-device.ts';
import { readBundle } from './read-bundle.ts';

export interface UpgradeFlags extends ClusterFlags {
  selector?: LabelSelector;
  all?: boolean;
  bundle?: string;
  sha256?: string;
  canary: number;
  maxConcurrent: number;
  maxFailures: number;
  rollbackAfter: number;
  dryRun?: boolean;
  output?: 'json';
}

const HEADINGS: Record<Outcome['result'], string> = {
  Upgraded: 'Upgraded',
  Current: 'Had it already',
  Failed: 'Failed',
  PassedOver: 'Passed over',
  NotStarted: 'Not started',
};

/** Resolves to the outcomes of those that were started. Any failure among the canaries halts it. */
async function rollOut(due: EdgeDevice[], means: Means, flags: UpgradeFlags): Promise<Outcome[]> {
  const [waiting, outcomes, display] = [[...due], [] as Outcome[], progressDisplay()];
  const running = new Set<Promise<unknown>>();
  const count = (wanted: Outcome['result']): number =>
    outcomes.filter(({ result }) => result === wanted).length;
  const stopped = stopSignal();
  let isHalted = false;
  for (;;) {
    const canariesLeft = flags.canary - count('Upgraded');
    isHalted ||= stopped.aborted || count('Failed') > (canariesLeft > 0 ? 0 : flags.maxFailures);
    const slots = Math.min(flags.maxConcurrent, canariesLeft > 0 ? canariesLeft : Infinity) - running.size;
    for (const device of waiting.splice(0, isHalted ? 0 : slots)) {
      const work: Promise<unknown> = upgradeOne(device, means).then(
        (outcome) => running.delete(work) && outcomes.push(outcome),
      );
      running.add(work);
    }
    display.show(
      `${count('Upgraded')} upgraded, ${count('Failed')} failed, ${running.size} under way, ${waiting.length} waiting`,
    );
    if (running.size === 0) break;
    await Promise.race(running);
  }
  display.end();
  return outcomes;
}

function describe(outcomes: Outcome[]): string {
  const groups = new Map<string, string[]>();
  for (const [result, heading] of Object.entries(HEADINGS))
    for (const { device, message } of outcomes.filter((each) => each.result === result)) {
      const title = message ? `${heading}: ${message}` : heading;
      if (!groups.get(title)?.push(device)) groups.set(title, [device]);
    }
  return screen(
    [...groups].map(([title, names]) => [title, `  ${counted(names.length)}: ${someOf(inOrder(names), 10)}`]),
  );
}

export async function upgrade(flags: UpgradeFlags): Promise<void> {
  if (!flags.selector && !flags.all) throw new Error('say which devices to upgrade: -l SELECTOR, or --all');
  const [bundle, credentials, watching] = [
    readBundle(flags.bundle, flags.sha256),
    Credentials.load(flags),
    new AbortController(),
  ];
  const outcomes = await withCluster(flags, async (client, namespace) => {
    const selection = { path: pathOf('edgedevices', { namespace }) };
    const entries = await entriesFor(client, (await listAll<EdgeDevice>(client, selection)).items, namespace);
    const selected = entries.filter(
      (entry) => isOwnDevice(entry.device) && matchesSelector(flags.selector ?? {}, labelsOf(entry)),
    );
    if (selected.length === 0) throw new Error(`no device of ${namespace} matches; check -l and -n`);
    const known = selected.flatMap(({ device }) => outcomeWithoutTrying(device, bundle) ?? []);
    const due = selected
      .map(({ device }) => device)
      .filter((device) => !outcomeWithoutTrying(device, bundle));
    if (due.length > 0)
      console.error(
        `The bundle ${bundle.checksum} is for ${counted(due.length)}, and takes ${Math.ceil(bundle.packed.length / 1024)} KiB of each link.`,
      );
    const devices = new Informer<EdgeDevice>(client, createLogger('warn'), selection);
    void devices.run(watching.signal);
    await devices.synced;
    const tried =
      flags.dryRun || due.length === 0
        ? []
        : await rollOut(due, { credentials, devices, bundle, trialMs: flags.rollbackAfter }, flags);
    watching.abort();
    const [started, message] = [
      new Set(tried.map(({ device }) => device)),
      flags.dryRun ? 'this is a dry run' : 'the upgrade has halted',
    ];
    const rest = due.map(({ metadata }) => metadata.name).filter((name) => !started.has(name));
    return [
      ...known,
      ...tried,
      ...rest.map((device): Outcome => ({ device, result: 'NotStarted', message })),
    ];
  }).finally(() => credentials.close());
  const has = (wanted: Outcome['result']): boolean => outcomes.some(({ result }) => result === wanted);
  process.exitCode = has('Failed') ? 1 : has('PassedOver') || (has('NotStarted') && !flags.dryRun) ? 2 : 0;
  print(flags, { bundle: bundle.checksum, devices: outcomes }, describe(outcomes));
}
