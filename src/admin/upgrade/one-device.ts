import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Credentials } from '../../kube/credentials.ts';
import { execInPod } from '../../kube/exec.ts';
import { keyOf } from '../../kube/objects.ts';
import type { Informer } from '../../kube/informer.ts';
import { HOST_CONTAINER } from '../../controllers/pods/host/host-pod.ts';
import { notAllowed } from '../../protocol/vocabulary.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import { isParked } from '../../resources/pool-member.ts';
import { sendBundle, type Bundle } from './send-bundle.ts';

/** Beyond the trial: for the agent that stays to connect, with its back-off. */
const RETURN_MS = 90_000;
const POLL_MS = 200;

export interface Outcome {
  device: string;
  result: 'Upgraded' | 'Current' | 'PassedOver' | 'Failed' | 'NotStarted';
  message?: string;
}

export interface UpgradeContext {
  credentials: Credentials;
  devices: Informer<EdgeDevice>;
  bundle: Bundle;
  trialMs: number;
}

function obstacleTo(device: EdgeDevice): string | undefined {
  const { agent, connection } = device.status ?? {};
  if (agent && !agent.capabilities?.includes('upgrade')) return 'its agent cannot be upgraded this way';
  if (!connection?.connected) return 'it is not connected';
  if (!agent) return 'it does not run our agent';
  if (!agent.allow?.includes('upgrade')) return notAllowed('upgrades', 'upgrade');
  if (isParked(device)) return 'it is parked';
  return device.spec.pod.hostPod
    ? undefined
    : 'upgrades go through the host pod, and spec.pod.hostPod is false';
}

/** Undefined for a device that is due an upgrade, and can take it now. */
export function outcomeWithoutTrying(device: EdgeDevice, { checksum }: Bundle): Outcome | undefined {
  const message = obstacleTo(device);
  if (device.status?.agent?.bundle === checksum) return { device: device.metadata.name, result: 'Current' };
  return message ? { device: device.metadata.name, result: 'PassedOver', message } : undefined;
}

function verdictOn(
  device: EdgeDevice | undefined,
  { checksum }: Bundle,
  attempt: string,
): Outcome | undefined {
  const agent = device?.status?.agent;
  if (!device || !agent) return undefined;
  const { name } = device.metadata;
  if (agent.bundle === checksum)
    return { device: name, result: 'Upgraded', message: `it runs ${agent.version}` };
  if (agent.rollback?.attempt !== attempt) return undefined;
  const { reason } = agent.rollback;
  return reason.startsWith('the state directory cannot be written')
    ? { device: name, result: 'PassedOver', message: reason }
    : { device: name, result: 'Failed', message: `it rolled back, as the new agent failed: ${reason}` };
}

/** Never rejects. */
export async function upgradeOne(
  planned: EdgeDevice,
  { credentials, devices, bundle, trialMs }: UpgradeContext,
): Promise<Outcome> {
  const { namespace, name } = planned.metadata;
  const untried = outcomeWithoutTrying(devices.get(keyOf(planned)) ?? planned, bundle);
  if (untried) return untried;
  const attempt = randomBytes(6).toString('hex');
  const verdict = (): Outcome | undefined => verdictOn(devices.get(keyOf(planned)), bundle, attempt);
  const setback = await sendBundle({
    bundle,
    attempt,
    trialMs,
    exec: (command, input) =>
      execInPod(credentials, { namespace, name, container: HOST_CONTAINER }, command, input),
    isDecided: () => verdict() !== undefined,
  });
  if (setback) return verdict() ?? { device: name, ...setback };
  for (const giveUpAt = Date.now() + trialMs + RETURN_MS; Date.now() < giveUpAt; await sleep(POLL_MS)) {
    const outcome = verdict();
    if (outcome) return outcome;
  }
  return {
    device: name,
    result: 'Failed',
    message: `it has not come back; see motelet status ${name} -n ${namespace}`,
  };
}
