import { generatePassword, hashChosenPassword } from '../identity/passwords.ts';
import type { KubeClient } from '../kube/client.ts';
import { ApiError } from '../kube/errors.ts';
import { keyOf } from '../kube/objects.ts';
import { printable } from '../protocol/text.ts';
import { defaultTopicNamespace } from '../protocol/vocabulary.ts';
import { stopSignal } from '../command-line/stop-signal.ts';
import { warnIfUnserved } from '../admin/unserved.ts';
import { inBatches } from './batches.ts';
import { planImport } from './plan.ts';
import { readEntries } from './read-entries.ts';
import { jsonReport, textReport, type Outcome } from './report.ts';
import { changesOf, takeStep, type Step } from './step.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import { explain } from '../kube/explain-error.ts';
import { withCluster } from '../admin/with-cluster.ts';

export interface ImportFlags extends ClusterFlags {
  dryRun?: boolean;
  output?: 'json';
}

/** Settles once the text has left the process, so that no exit can cut it short. */
function print(text: string): Promise<void> {
  return new Promise((resolve) => process.stdout.write(text, () => resolve()));
}

function expectedOutcome(step: Step): Outcome {
  const { entry, stored } = step;
  const {
    kind,
    line,
    metadata: { namespace, name },
  } = entry;
  const changes = changesOf(step);
  const object = { kind, namespace, name, line };
  if (stored)
    return changes.length > 0
      ? { ...object, result: 'updated', changes }
      : { ...object, result: 'unchanged' };
  if (entry.kind === 'Peripheral') return { ...object, result: 'created' };
  const username = keyOf(entry);
  const topicNamespace = entry.spec.connectivity?.mqtt?.topicNamespace ?? defaultTopicNamespace(username);
  return { ...object, result: 'created', username, topicNamespace };
}

/** The password is there only if it was generated. */
async function credentialsFor({ entry, stored }: Step): Promise<{ password?: string; hash?: string }> {
  if (stored || entry.kind !== 'EdgeDevice') return {};
  return entry.password ? { hash: await hashChosenPassword(entry.password) } : generatePassword();
}

/** Never rejects, since that would lose the passwords of the rows beside it. */
async function carryOut(client: KubeClient, step: Step): Promise<Outcome> {
  const expected = expectedOutcome(step);
  const { password, hash } = await credentialsFor(step);
  try {
    await takeStep(client, step, { passwordHash: hash });
    return { ...expected, password };
  } catch (cause) {
    const error = explain(cause, client).message;
    const isRefused = cause instanceof ApiError && cause.status < 500;
    return isRefused
      ? { ...expected, result: 'failed', error }
      : { ...expected, result: 'unconfirmed', password, error };
  }
}

export function importDevices(path: string, flags: ImportFlags): Promise<void> {
  const { dryRun = false } = flags;
  return withCluster(flags, async (client, namespace) => {
    const file = readEntries(path, namespace, { only: flags.namespace !== undefined });
    const steps = await planImport(client, file);
    await warnIfUnserved(
      client,
      steps.map(({ entry }) => entry.metadata.namespace),
    );
    const report = (flags.output === 'json' ? jsonReport : textReport)(file, dryRun);
    const outcomes: Outcome[] = [];
    // From here on, Ctrl-C waits for the writes in flight and for their passwords.
    const stop = stopSignal();
    await print(report.start);
    for (const batch of inBatches(steps, dryRun ? 'Listed' : 'Imported')) {
      const done: Outcome[] = dryRun
        ? batch.map((step) => ({ ...expectedOutcome(step), spec: step.entry.spec }))
        : await Promise.all(batch.map((step) => carryOut(client, step)));
      await print(done.map((outcome, at) => report.row(outcome, outcomes.length + at)).join(''));
      outcomes.push(...done);
      if (stop.aborted || done.some(({ error }) => error)) break;
    }
    await print(report.end(outcomes));
    const failures = outcomes.flatMap(({ line, error }) =>
      error ? [`${file.source}:${line}: ${printable(error, 800)}`] : [],
    );
    const left = steps.length - outcomes.length + failures.length;
    const advice = `Stopped with ${left} of ${steps.length} left. Keep the passwords that were printed, and run it again for the rest.`;
    if (left > 0) throw new Error([...failures, advice].join('\n'));
  });
}
