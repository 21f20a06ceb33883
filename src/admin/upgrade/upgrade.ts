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
import { entriesFor } from '../../views/device-entries.ts';
import { progressDisplay } from '../../command-line/progress.ts';
import { stopSignal } from '../../command-line/stop-signal.ts';
import { outcomeWithoutTrying, upgradeOne, type UpgradeContext, type Outcome } from './one-device.ts';
import { readBundle } from './read-bundle.ts';
import { rollOut } from './roll-out.ts';
import type { RolloutPolicy } from '../../rollout/rule.ts';
import type { ClusterFlags } from '../../command-line/cluster-flags.ts';
import { print } from '../../command-line/output.ts';
import { withCluster } from '../with-cluster.ts';

export interface UpgradeFlags extends ClusterFlags, RolloutPolicy {
  selector?: LabelSelector;
  all?: boolean;
  bundle?: string;
  sha256?: string;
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

async function upgradeAll(
  due: EdgeDevice[],
  context: UpgradeContext,
  policy: RolloutPolicy,
): Promise<Outcome[]> {
  const display = progressDisplay();
  const outcomes = await rollOut(due, {
    policy,
    upgrade: (device) => upgradeOne(device, context),
    onProgress: ({ succeeded, failed, inFlight, waiting }) =>
      display.show(`${succeeded} upgraded, ${failed} failed, ${inFlight} under way, ${waiting} waiting`),
    signal: stopSignal(),
  });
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
  const bundle = readBundle(flags.bundle, flags.sha256);
  const credentials = Credentials.load(flags);
  const watching = new AbortController();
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
        : await upgradeAll(due, { credentials, devices, bundle, trialMs: flags.rollbackAfter }, flags);
    watching.abort();
    const started = new Set(tried.map(({ device }) => device));
    const message = flags.dryRun ? 'this is a dry run' : 'the upgrade has halted';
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
