import { posix } from 'node:path';
import { commandTemplate } from '../fleet/command-template.ts';
import { deadlineOf } from '../controllers/fleet-jobs/verdict.ts';
import { specPatch } from '../kube/overrides.ts';
import { pathOf } from '../kube/paths.ts';
import { MAX_JOB_DEVICES, type FleetJob, type FleetJobSpecInput } from '../resources/fleet-job.ts';
import { API_VERSION } from '../resources/names.ts';
import type { LabelSelector } from '../resources/schema.ts';
import { stopSignal } from '../command-line/stop-signal.ts';
import { warnIfUnserved } from './unserved.ts';
import { follow, jobArguments, type FollowFlags } from './follow-job.ts';
import { print } from '../command-line/output.ts';
import { withCluster } from './with-cluster.ts';
import { getNamed, patchNamed } from './named-objects.ts';

export interface RunFlags extends FollowFlags {
  selector?: LabelSelector;
  all?: boolean;
  name?: string;
  image?: string;
  root?: boolean;
  canary: number;
  maxConcurrent: number;
  maxFailures: number;
  keepGoing?: boolean;
  includeNew?: boolean;
  tolerate?: string[];
  deadline: number;
  ttl: number;
}

export type JobChange = 'suspend' | 'resume' | 'retry' | 'cancel';

function specFor(command: string[], flags: RunFlags): FleetJobSpecInput {
  const { canary, maxConcurrent, maxFailures, selector = {} } = flags;
  const { spec } = commandTemplate({ command, image: flags.image, asRoot: flags.root });
  const tolerations = flags.tolerate?.map((key) => ({ key, operator: 'Exists' }));
  return {
    selector,
    template: { spec: { ...spec, tolerations } as object },
    rollout: flags.keepGoing
      ? { canary: 0, maxConcurrent, maxFailures: MAX_JOB_DEVICES }
      : { canary, maxConcurrent, maxFailures },
    includeNewDevices: flags.includeNew,
    activeDeadlineSeconds: Math.ceil(flags.deadline / 1000),
    ttlSecondsAfterFinished: Math.ceil(flags.ttl / 1000),
  };
}

function nameFrom([program = '']: string[]): string {
  return (
    posix
      .basename(program)
      .toLowerCase()
      .replace(/[^a-z0-9]/g, '')
      .slice(0, 16) || 'run'
  );
}

export async function runOnFleet(command: string[], flags: RunFlags): Promise<void> {
  if (!flags.selector && !flags.all) throw new Error('say where to run it: -l SELECTOR, or --all');
  const signal = stopSignal();
  await withCluster(flags, async (client, namespace) => {
    await warnIfUnserved(client, [namespace]);
    const job = await client.create<FleetJob>(pathOf('fleetjobs', { namespace }), {
      apiVersion: API_VERSION,
      kind: 'FleetJob',
      metadata: flags.name ? { name: flags.name } : { generateName: `${nameFrom(command)}-` },
      spec: specFor(command, flags),
    });
    console.error(`Created FleetJob ${namespace}/${job.metadata.name}`);
    await follow(client, job, flags, signal);
  });
}

export function followNamed(name: string, flags: FollowFlags): Promise<void> {
  const signal = stopSignal();
  return withCluster(flags, async (client, namespace) =>
    follow(client, await getNamed<FleetJob>(client, 'fleetjobs', { namespace, name }), flags, signal),
  );
}

function retried(job: FleetJob): Partial<FleetJobSpecInput> {
  if (Date.now() >= deadlineOf(job))
    throw new Error('its deadline has passed; first raise spec.activeDeadlineSeconds with kubectl edit');
  if (!job.status?.failed) throw new Error('it has failed on no device, so there is nothing to retry');
  return { retry: job.spec.retry + 1 };
}

export function changeJob(change: JobChange, name: string, flags: FollowFlags): Promise<void> {
  return withCluster(flags, async (client, namespace) => {
    const where = { namespace, name };
    const patchFor = (current: FleetJob): object =>
      specPatch(current, change === 'retry' ? retried(current) : { suspend: change === 'suspend' });
    const job = await (change === 'cancel'
      ? getNamed<FleetJob>(client, 'fleetjobs', where)
      : patchNamed(client, 'fleetjobs', where, patchFor));
    if (change === 'cancel')
      await client.delete(pathOf('fleetjobs', where), { preconditions: { uid: job.metadata.uid } });
    const toFollow = `To follow it: motelet job follow ${jobArguments(job)}`;
    const texts = {
      suspend: `Suspended ${name}. What runs goes on.`,
      resume: `Resumed ${name}. ${toFollow}`,
      retry: `Retrying ${name} where it failed. ${toFollow}`,
      cancel: `Cancelled ${name}. Devices that are offline stop it when they return.`,
    };
    print(flags, { job: `${namespace}/${name}`, [change]: true }, texts[change]);
  });
}
