import { element, withAttributes, type Content } from './dom.ts';

/** In localStorage: the path that the page is served under. */
export const PATH_ITEM = 'path';

export const TABS = { devices: 'Devices', jobs: 'Fleet jobs', pools: 'Pools', offers: 'Offers' };
export type Tab = keyof typeof TABS;

/** Where the user is. It lives in the address, so it can be bookmarked and gone back to. */
export interface Place {
  tab: Tab;
  search: string;
  selector: string;
  phase: string;
  /** The key of the device or job whose details are shown. */
  open: string;
}

export function currentPlace(): Place {
  const query = new URLSearchParams(location.hash.slice(1));
  const field = (name: keyof Place): string => query.get(name) ?? '';
  return {
    tab: Object.hasOwn(TABS, field('tab')) ? (field('tab') as Tab) : 'devices',
    search: field('search'),
    selector: field('selector'),
    phase: field('phase'),
    open: field('open'),
  };
}

function addressOf(place: Partial<Place>): string {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value)).toString()}`;
}

export function link(place: Partial<Place>, ...contents: Content[]): HTMLElement {
  return withAttributes(element('a', ...contents), { href: addressOf(place) });
}

export function go(change: Partial<Place>): void {
  location.hash = addressOf({ ...currentPlace(), ...change });
}

/** With no new step in the history, as for each letter that is typed. */
export function amend(change: Partial<Place>): void {
  location.replace(addressOf({ ...currentPlace(), ...change }));
}
