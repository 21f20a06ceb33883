// A button has no result, so a restart is proved by what the device does next: its uptime falls, or it says goodbye and
// is born again. A will and a birth show only that a link has dropped.
import { randomUUID } from 'node:crypto';
import { NotSent, Unconfirmed, Unsupported } from '../errors.ts';
import type { Checkpoint, Job } from '../interpreter.ts';
import type { Device } from './device.ts';
import type { Entity } from './entity.ts';
import type { Action, Command } from './facet.ts';
import type { Presence } from './presence.ts';
import type { Property } from './property.ts';
import { Response, withTransaction } from './zigbee2mqtt.ts';

/** A shared broker does not mark a will. One takes a keepalive and a half, and ESPHome says goodbye at once. */
const GOODBYE_MS = 5000;

type Progress = {
  job: 'restart';
  transaction: string;
  /** As it was before the command. */
  uptime?: number;
  hasSaidGoodbye?: boolean;
};

/** ESPHome gives the class to its button for safe mode and its factory reset too, so the id has to tell. */
function buttonOf({ entities }: Device): Entity | undefined {
  const buttons = entities.filter(({ restart, id }) => restart && !/safe.?mode|factory|erase|wipe/i.test(id));
  if (buttons.length <= 1) return buttons[0];
  const named = buttons.filter(({ id }) => /restart|reboot/i.test(id));
  const exact = named.length > 1 ? named.filter(({ id }) => /^(restart|reboot)$/i.test(id)) : named;
  if (exact.length === 1) return exact[0];
  throw new Unsupported('it has several buttons of the class restart: run one of them as an operation');
}

function uptimeOf({ properties }: Device): Property | undefined {
  const sensors = properties.filter(
    ({ entity, facet }) => entity.platform === 'sensor' && facet.type === 'number' && /uptime/i.test(entity.id),
  );
  // Of several, one may be that of its connection.
  return sensors.length === 1 && !/wi.?fi|mqtt|conn|link|net/i.test(sensors[0]?.id ?? '') ? sensors[0] : undefined;
}

/** A bridge's own goodbye says nothing of a device behind it. */
function presencesOf(device: Device): readonly Presence[] {
  return device.facts.isBridged ? [] : (buttonOf(device)?.presences ?? []);
}

const numberOf = (property: Property | undefined): number | undefined =>
  typeof property?.value === 'string' ? Number(property.value) : undefined;

/** Looks at what has happened since it was made. A new config replaces entities, so it keeps none. */
class Proof {
  readonly #device: Device;
  readonly #progress: Progress;
  readonly #response: Response | undefined;
  readonly #since: number;
  /** Undefined if an earlier session has sent the command. */
  readonly #sentAt: number | undefined;
  #goodbyeAt: number | undefined;

  constructor(device: Device, progress: Progress, response: Response | undefined, sentAt?: number) {
    this.#device = device;
    this.#progress = progress;
    this.#response = response;
    this.#since = device.space.now;
    this.#sentAt = sentAt;
    if (progress.hasSaidGoodbye) this.#goodbyeAt = this.#since;
  }

  /** What has shown the new boot, if anything has. Throws once nothing can. */
  check(onGoodbye: () => void): string | undefined {
    this.#response?.throwIfRefused();
    if (this.#goodbyeAt === undefined) {
      this.#goodbyeAt = presencesOf(this.#device).find(({ goodbyeAt }) => this.#isGoodbye(goodbyeAt))?.goodbyeAt;
      if (this.#goodbyeAt !== undefined) onGoodbye();
    }
    const before = this.#progress.uptime;
    const sensor = uptimeOf(this.#device);
    const uptime = sensor && sensor.at > this.#since ? numberOf(sensor) : undefined;
    if (before !== undefined && uptime !== undefined && uptime < before)
      return `Its uptime has fallen from ${before} to ${uptime}.`;
    if (this.#goodbyeAt !== undefined)
      return this.#isBornAfter(this.#goodbyeAt) ? 'It has said goodbye, and is online again.' : undefined;
    const mayFall = before !== undefined && sensor !== undefined && sensor.at <= this.#lostAt;
    if (!mayFall && this.#isBack)
      throw new Unconfirmed('it is online again, but without its goodbye only a lost connection is proved');
    return undefined;
  }

  get #lostAt(): number {
    const { joinedAt } = this.#device.space;
    const ends = presencesOf(this.#device).flatMap(({ willAt, goodbyeAt }) => [willAt, goodbyeAt]);
    return Math.max(this.#since, joinedAt, ...ends);
  }

  get #isBack(): boolean {
    const lostAt = this.#lostAt;
    const wasLost = lostAt > this.#since || this.#sentAt === undefined;
    return wasLost && presencesOf(this.#device).some(({ birthAt }) => birthAt > lostAt);
  }

  #isGoodbye(at: number): boolean {
    if (at <= this.#since) return false;
    if (!this.#device.space.context.isShared) return this.#sentAt !== undefined;
    if (this.#response) return this.#response.acceptedAt > 0 && at > this.#response.acceptedAt;
    return this.#sentAt !== undefined && performance.now() - this.#sentAt <= GOODBYE_MS;
  }

  #isBornAfter(at: number): boolean {
    const { context, joinedAt } = this.#device.space;
    const isConnectedAnew = context.isShared || this.#sentAt === undefined || joinedAt > at;
    return isConnectedAnew && presencesOf(this.#device).some(({ birthAt, isOnline }) => isOnline && birthAt > at);
  }
}

async function prove(device: Device, progress: Progress, proof: Proof, job: Job): Promise<void> {
  if (presencesOf(device).length === 0 && progress.uptime === undefined)
    throw new Unconfirmed('the button was pressed, and the device has neither availability nor uptime to show a restart');
  const onGoodbye = (): void => {
    job.print('It has gone offline.');
    // If that is lost, a later session finds the restart unconfirmed.
    job.checkpoint({ ...progress, hasSaidGoodbye: true }).catch(() => {});
  };
  job.print(await device.space.context.until('the new boot', () => proof.check(onGoodbye), job.signal));
}

function commandOf(device: Device, button: Entity): Command {
  return device.space.prepare(() => (button.restart as Action).command(''));
}

export async function restart(device: Device, job: Job): Promise<void> {
  const { space } = device;
  const button = buttonOf(device);
  if (!button) throw new Unsupported('it has no button of the class restart');
  if (button.absence) throw new NotSent(button.absence);
  const command = commandOf(device, button);
  const progress: Progress = { job: 'restart', transaction: randomUUID(), uptime: numberOf(uptimeOf(device)) };
  const response = Response.to(command, progress.transaction);
  await space.reading(response, async () => {
    await job.checkpoint(progress);
    await space.send(withTransaction(command, progress.transaction), job.signal);
    await prove(device, progress, new Proof(device, progress, response, performance.now()), job);
  });
}

export async function resumeRestart(device: Device, checkpoint: Checkpoint, job: Job): Promise<void> {
  const progress = checkpoint as Progress;
  await prove(device, progress, new Proof(device, progress, undefined), job);
}
