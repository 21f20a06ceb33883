// An update entity installs what its device has found, and the version that is reported afterwards proves it.
import { randomUUID } from 'node:crypto';
import { printable } from '../../protocol/text.ts';
import { NotSent, Refused, Unsupported, messageOf } from '../errors.ts';
import type { Checkpoint, Job, UpdateTarget } from '../interpreter.ts';
import type { Device } from './device.ts';
import type { Entity } from './entity.ts';
import { afterSending } from './errors.ts';
import type { Action, Command } from './config/facet.ts';
import { Response, withTransaction } from './zigbee2mqtt.ts';

/** Four of them fit a checkpoint, at three bytes to a character. */
const MAX_VERSION_LENGTH = 64;

type UpdateCheckpoint = {
  job: 'update';
  transaction: string;
  /** The entity's versions before the command. */
  installed?: string;
  latest?: string;
  /** The `sw_version` of its configs before the command. */
  software?: string;
  wanted?: string;
};

const versionOf = (value: unknown): string | undefined =>
  typeof value === 'string' ? printable(value, MAX_VERSION_LENGTH) : undefined;

/** ESPHome follows a version with its date, or with its own version. */
const isVersion = (text: string | undefined, wanted: string): boolean =>
  text === wanted || Boolean(text?.startsWith(`${wanted} (`));

function updaterOf({ entities }: Device): Entity | undefined {
  const updaters = entities.filter(({ install }) => install);
  if (updaters.length > 1)
    throw new Unsupported('it has several update entities, and nothing says which to install');
  return updaters[0];
}

function commandOf(updater: Entity): Command {
  return updater.device.space.prepare(() => (updater.install as Action).command(''));
}

/** The entity's version, if it shows the update. */
function newInstalled(updater: Entity | undefined, before: UpdateCheckpoint): string | undefined {
  const { wanted } = before;
  const property = updater?.property();
  const installed = versionOf(property?.value);
  if (!updater || !property || installed === undefined || installed === before.installed) return undefined;
  if (installed === (wanted ?? before.latest)) return installed;
  // Any other counts only from the device itself, and only as a change from a version that was known.
  const isChange = property.at > 0 && before.installed !== undefined;
  if (wanted === undefined)
    return isChange || installed === versionOf(updater.valueNamed('latest')) ? installed : undefined;
  if (isChange) throw new Refused(`it now has version ${installed}, not ${wanted}`);
  return undefined;
}

/** The version in its configs, if that shows the update. */
function newSoftware({ facts }: Device, { software: before, wanted }: UpdateCheckpoint): string | undefined {
  const software = versionOf(facts.version);
  const hasChanged = before !== undefined && software !== before;
  return hasChanged && (wanted === undefined || isVersion(software, wanted)) ? software : undefined;
}

async function prove(
  device: Device,
  checkpoint: UpdateCheckpoint,
  response: Response | undefined,
  job: Job,
): Promise<void> {
  const check = (): string | undefined => {
    response?.throwIfRefused();
    return newInstalled(updaterOf(device), checkpoint) ?? newSoftware(device, checkpoint);
  };
  job.print(`It now has version ${await device.space.context.until('the new version', check, job.signal)}.`);
}

/** Once it has said what it has: one that is up to date should not be flashed again. */
async function reportedUpdater(device: Device, job: Job): Promise<Entity> {
  const check = (): Entity | false => {
    const updater = updaterOf(device);
    if (!updater) throw new Unsupported('it has no update entity that can install');
    if (updater.absence) throw new NotSent(updater.absence);
    const property = updater.property();
    return (!property || property.value !== undefined) && updater;
  };
  return device.space.context.until('its installed version', check, job.signal).catch((error: unknown) => {
    throw error instanceof NotSent ? error : new NotSent(messageOf(error));
  });
}

export async function update(device: Device, { url, version }: UpdateTarget, job: Job): Promise<void> {
  if (url !== undefined)
    throw new Unsupported('it installs only the firmware that it has found itself, and takes no URL');
  const { space } = device;
  const updater = await reportedUpdater(device, job);
  const installed = versionOf(updater.property()?.value);
  const latest = versionOf(updater.valueNamed('latest'));
  const software = versionOf(device.facts.version);
  const wanted = versionOf(version);
  const goal = wanted ?? latest;
  if (goal !== undefined && isVersion(installed ?? software, goal))
    return job.print(`It has version ${goal} already.`);
  if (latest !== undefined && goal !== latest) throw new Unsupported(`it can install only version ${latest}`);
  const command = commandOf(updater);
  const checkpoint: UpdateCheckpoint = {
    job: 'update',
    transaction: randomUUID(),
    installed,
    latest,
    software,
    wanted,
  };
  const response = Response.to(command, checkpoint.transaction);
  await space.reading(response, async () => {
    await job.checkpoint(checkpoint);
    await space.send(withTransaction(command, checkpoint.transaction), job.signal);
    job.print(`It has been told to install ${goal === undefined ? 'its update' : `version ${goal}`}.`);
    await prove(device, checkpoint, response, job).catch(afterSending);
  });
}

export async function resumeUpdate(device: Device, stored: Checkpoint, job: Job): Promise<void> {
  const checkpoint = stored as UpdateCheckpoint;
  const updater = updaterOf(device);
  const response = updater && Response.to(commandOf(updater), checkpoint.transaction);
  await device.space.reading(response, () => prove(device, checkpoint, response, job));
}
