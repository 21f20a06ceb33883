import type { StockHost } from './host.ts';
import type { KnownThing } from './known-thing.ts';

/** The thing that the login itself is, if just one can be. */
export function rootOf(host: StockHost): KnownThing | undefined {
  const direct = host.things
    .values()
    .filter((each) => each.dialect !== 'plain' && !each.description.isBridged);
  const own = direct.filter(({ dialect }) => dialect !== 'home-assistant');
  const ranked = own.length > 0 ? own : direct;
  // One that was renamed is still known by its old name.
  const candidates = ranked.length > 1 ? ranked.filter(({ absence }) => !absence) : ranked;
  return candidates.length === 1 ? candidates[0] : undefined;
}
