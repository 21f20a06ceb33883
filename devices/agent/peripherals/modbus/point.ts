import type { Params } from '../driver-kit/driver.ts';
import { choice, integer, refuseUnknown } from '../driver-kit/params.ts';
import type { Codec } from './codec.ts';
import { codecFrom, REGISTER_PARAMS } from './registers.ts';
import type { Range } from './spans.ts';

/** Where one value is, and how it is kept. */
export interface Point extends Range {
  /** Undefined for a coil or a discrete input. */
  codec: Codec | undefined;
  /** Some units only know the functions that write several. */
  writeMultiple: boolean;
}

const POINT_PARAMS = ['table', 'address', 'writeMultiple'];

/** Each sample brings the same params again. */
const parsed = new WeakMap<Params, Point>();

export function pointFrom(params: Params): Point {
  const point = parsed.get(params) ?? parse(params);
  parsed.set(params, point);
  return point;
}

function parse(params: Params): Point {
  refuseUnknown(params, [...POINT_PARAMS, ...REGISTER_PARAMS]);
  const table = choice(params, 'table', ['holding', 'input', 'coil', 'discrete']);
  const codec = table === 'holding' || table === 'input' ? codecFrom(params) : undefined;
  if (!codec) {
    refuseUnknown(params, [...POINT_PARAMS, 'type']);
    choice(params, 'type', ['bool']);
  }
  const count = codec?.count ?? 1;
  return {
    table,
    codec,
    count,
    address: integer(params, 'address', [0, 65_536 - count]),
    writeMultiple: choice(params, 'writeMultiple', ['false', 'true']) === 'true',
  };
}
