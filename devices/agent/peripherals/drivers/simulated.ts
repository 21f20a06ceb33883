// A peripheral with no hardware, for demonstrations.
import { BadRequest, type Connection, type Connector, type Params } from '../driver-kit/driver.ts';
import { decimal, refuseUnknown } from '../driver-kit/params.ts';

const PARAMS = ['name', 'min', 'max'];
/** The most that one read moves a value, as a fraction of its range. */
const STEP = 0.05;

export async function openSimulated({ target, params: connectorParams }: Connector): Promise<Connection> {
  if (target !== '') throw new Error('a simulated peripheral has no target');
  refuseUnknown(connectorParams, []);
  const written = new Map<string, string>();
  const positions = new Map<string, number>();

  function wander(params: Params): string {
    const min = decimal(params, 'min', 0);
    const max = decimal(params, 'max', 100);
    if (min > max) throw new BadRequest('param min must not be above max');
    const key = `${min} ${max} ${params.name}`;
    const moved = (positions.get(key) ?? 0.5) + (Math.random() * 2 - 1) * STEP;
    const position = 1 - Math.abs(1 - Math.abs(moved));
    positions.set(key, position);
    const decimals = Math.min(Math.max(3 - Math.floor(Math.log10(max - min)), 0), 20);
    const value = Number((min + position * (max - min)).toFixed(decimals));
    return String(Math.min(Math.max(value, min), max));
  }

  return {
    check: () => Promise.resolve(),
    async read(params) {
      refuseUnknown(params, PARAMS);
      return written.get(params.name ?? '') ?? wander(params);
    },
    async write(params, value, beforeSend) {
      refuseUnknown(params, PARAMS);
      beforeSend?.();
      written.set(params.name ?? '', value);
    },
    close() {},
  };
}
