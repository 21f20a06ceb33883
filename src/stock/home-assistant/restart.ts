import { randomUUID } from 'node:crypto';
import { NotSent, Unconfirmed, Unsupported } from '../errors.ts';
import type { Checkpoint, Job } from '../interpreter.ts';
import type { Device } from './device.ts';
import { afterSending } from './errors.ts';
import type { Action } from './config/facet.ts';
import { type RestartCheckpoint, RestartProof, type Sending } from './restart-proof.ts';
import { ownPresencesOf, restartButtonOf, uptimeIn, uptimeSensorOf } from './restart-signs.ts';
import { Response, withTransaction } from './zigbee2mqtt.ts';

async function prove(
  device: Device,
  checkpoint: RestartCheckpoint,
  job: Job,
  sending?: Sending,
): Promise<void> {
  if (ownPresencesOf(device).length === 0 && checkpoint.uptime === undefined)
    throw new Unconfirmed(
      'its button was pressed, and it has neither availability nor uptime to show a restart',
    );
  const proof = new RestartProof(device, checkpoint, sending);
  const onGoodbye = (): void => {
    job.print('It has gone offline.');
    // If this is lost, a later session finds the restart unconfirmed.
    job.checkpoint({ ...checkpoint, hasSaidGoodbye: true }).catch(() => {});
  };
  job.print(await device.space.context.until('the new boot', () => proof.check(onGoodbye), job.signal));
}

export async function restart(device: Device, job: Job): Promise<void> {
  const { space } = device;
  const button = restartButtonOf(device);
  if (!button) throw new Unsupported('it has no button of the class restart that only restarts');
  if (button.absence) throw new NotSent(button.absence);
  const command = space.prepare(() => (button.restart as Action).command(''));
  const checkpoint: RestartCheckpoint = { job: 'restart', uptime: uptimeIn(uptimeSensorOf(device)) };
  const transaction = randomUUID();
  const response = Response.to(command, transaction);
  await space.reading(response, async () => {
    await job.checkpoint(checkpoint);
    await space.send(withTransaction(command, transaction), job.signal);
    await prove(device, checkpoint, job, { at: performance.now(), response }).catch(afterSending);
  });
}

export function resumeRestart(device: Device, checkpoint: Checkpoint, job: Job): Promise<void> {
  return prove(device, checkpoint as RestartCheckpoint, job);
}
