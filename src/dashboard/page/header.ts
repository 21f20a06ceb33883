import { byId, element, show, withAttributes } from './dom.ts';
import type { Fleet } from './fleet.ts';
import { badge, counted } from './parts.ts';
import { link, TABS, type Place, type Tab } from './place.ts';

export interface Staleness {
  since: Date;
  cause: string;
}

export function showHeader(fleet: Fleet, place: Place, staleness: Staleness | undefined): void {
  const { scope } = fleet;
  const tabs = (Object.keys(TABS) as Tab[]).map((tab) => {
    const count = tab === 'devices' ? fleet.size : fleet.lists[tab].length;
    const anchor = link(
      { ...place, tab, open: '' },
      TABS[tab],
      ' ',
      scope && element('span.muted', counted(count)),
    );
    return withAttributes(anchor, { 'aria-current': tab === place.tab });
  });
  show(byId('tabs'), ...tabs);
  show(
    byId('scope'),
    scope && `${scope.namespace ? `namespace ${scope.namespace}` : 'all namespaces'} at ${scope.server}`,
  );
  show(byId('left-out'), ...(scope?.leftOut ?? []).map((note) => element('p', note)));
  const liveness = scope ? badge('Live', 'good') : badge('Connecting');
  show(byId('liveness'), staleness ? badge('Stale', 'bad') : liveness);
  show(
    byId('trouble'),
    staleness &&
      element(
        'p',
        `Not updated since ${staleness.since.toLocaleTimeString()}: ${staleness.cause}. Trying again.`,
      ),
  );
  document.body.classList.toggle('stale', staleness !== undefined);
}
