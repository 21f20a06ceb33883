// The entities of a device that restart it, or that can show a restart.
import { Unsupported } from '../errors.ts';
import type { Device } from './device.ts';
import type { Entity } from './entity.ts';
import type { Presence } from './presence.ts';
import type { Property } from './property.ts';

/** Never one whose id suggests that it does more than restart. */
export function restartButtonOf({ entities }: Device): Entity | undefined {
  const buttons = entities.filter(
    ({ restart, id }) => restart && !/safe.?mode|factory|reset|erase|wipe/i.test(id),
  );
  if (buttons.length <= 1) return buttons[0];
  const named = buttons.filter(({ id }) => /restart|reboot/i.test(id));
  const exact = named.length > 1 ? named.filter(({ id }) => /^(restart|reboot)$/i.test(id)) : named;
  if (exact.length === 1) return exact[0];
  throw new Unsupported('it has several buttons of the class restart: run one of them as an operation');
}

/** Not the uptime of a connection, and none of several. */
export function uptimeSensorOf({ entities }: Device): Property | undefined {
  const sensors = entities
    .filter(
      ({ platform, id }) =>
        platform === 'sensor' && /uptime/i.test(id) && !/wi.?fi|mqtt|conn|link|net/i.test(id),
    )
    .flatMap(({ properties }) => properties.filter(({ facet }) => facet.type === 'number'));
  return sensors.length === 1 ? sensors[0] : undefined;
}

export function uptimeIn(sensor: Property | undefined): number | undefined {
  return typeof sensor?.value === 'string' ? Number(sensor.value) : undefined;
}

/** Those of its restart button. A bridge's goodbye says nothing of a device behind it. */
export function ownPresencesOf(device: Device): readonly Presence[] {
  return device.facts.isBridged ? [] : (restartButtonOf(device)?.presences ?? []);
}
