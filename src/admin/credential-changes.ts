import { setTimeout as sleep } from 'node:timers/promises';
import { CHANGE_ANNOTATION } from '../identity/credentials.ts';
import { readDevice, updateRecord } from '../identity/records.ts';
import type { KubeClient } from '../kube/client.ts';
import { FORBIDDEN, ignoring } from '../kube/errors.ts';
import { keyOf } from '../kube/objects.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';

const WAIT = { tries: 100, pauseMs: 100 };

/** Puts a change of the device's credentials on record, or for a user who may not, waits until a gateway has. */
export async function awaitRecord(
  client: KubeClient,
  gatewayNamespace: string,
  device: EdgeDevice,
): Promise<void> {
  if (await ignoring([FORBIDDEN], updateRecord(client, gatewayNamespace, device))) return;
  for (let tries = 0; tries < WAIT.tries; tries++) {
    if (!(await readDevice(client, device.metadata))?.metadata.annotations?.[CHANGE_ANNOTATION]) return;
    await sleep(WAIT.pauseMs);
  }
  console.error(
    `No gateway has recorded this yet; see motelet doctor. Until one has, do not delete ${keyOf(device)} or use kubectl replace on it.`,
  );
}
