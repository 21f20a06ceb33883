import { Unsupported } from '../../../stock/errors.ts';
import type { StockHost } from '../../../stock/host.ts';
import type { KnownThing } from '../../../stock/known-thing.ts';
import { rootOf } from '../../../stock/root-thing.ts';
import type { Command } from './command.ts';

function listed(names: Iterable<string>): string {
  const all = [...names];
  return all.slice(0, 16).join(', ') + (all.length > 16 ? ', ...' : '') || 'none';
}

/** By the names of their Peripherals, less that of the device. */
function thingsOf(host: StockHost): Map<string, KnownThing> {
  const plain = host.things.values().filter(({ dialect }) => dialect === 'plain');
  return new Map([...host.things.discovered(), ...plain.map((each) => [each.id, each] as const)]);
}

function propertyIn(command: Command): string | undefined {
  if (command.verb === 'get') return command.properties[0];
  return command.verb === 'set' ? command.property : undefined;
}

/** The thing that a command means. Throws `Unsupported` if that is not just one. */
export function chooseThing(host: StockHost, deviceName: string, command: Command): KnownThing {
  const things = thingsOf(host);
  const { peripheral } = command;
  if (peripheral !== undefined) {
    const named = things.get(peripheral) ?? things.get(peripheral.replace(`${deviceName}.`, ''));
    if (!named)
      throw new Unsupported(`it has no peripheral "${peripheral}"; it has ${listed(things.keys())}`);
    return named;
  }
  const property = propertyIn(command);
  const fits = (thing: KnownThing): boolean => property === undefined || thing.properties.has(property);
  const root = rootOf(host);
  if (root && fits(root)) return root;
  const fitting = new Map([...things].filter(([, thing]) => fits(thing)));
  const [only] = fitting.values();
  // A bridge's only device is not what a restart of the bridge means.
  if (only && fitting.size === 1 && (property !== undefined || !only.description.isBridged)) return only;
  if (only) throw new Unsupported(`name one of its peripherals: ${listed(fitting.keys())}`);
  if (things.size === 0) throw new Unsupported('the device has described nothing, and has no Peripheral');
  const properties = new Set([...things.values()].flatMap((thing) => [...thing.properties.keys()]));
  throw new Unsupported(`it has no property "${property}"; it has ${listed(properties)}`);
}
