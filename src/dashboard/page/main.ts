import { deviceDetail } from './device-detail.ts';
import { DevicesTab } from './devices-tab.ts';
import { byId, element, show } from './dom.ts';
import { showHeader } from './header.ts';
import { jobDetail } from './job-detail.ts';
import { LISTINGS } from './listings.ts';
import { Live } from './live.ts';
import { usageMeters } from './overview.ts';
import { Panel } from './panel.ts';
import { currentPlace, go, PATH_ITEM, type Place } from './place.ts';

const live = new Live(render);
const devicesTab = new DevicesTab(live.fleet);
const usage = new Panel(byId('usage'));
const detail = new Panel(byId('detail-content'), 'Loading…');

function addressOf(what: string, query: Record<string, string>): string {
  return `api/${what}?${new URLSearchParams(query).toString()}`;
}

function showDetail({ tab, open: key }: Place): void {
  byId('detail').hidden = !key;
  if (!key) return detail.stop();
  if (tab !== 'jobs') return detail.follow(addressOf('device', { key }), live.revision, deviceDetail);
  const job = live.fleet.lists.jobs.find((each) => each.key === key);
  detail.follow(addressOf('job', { key }), job?.version, jobDetail);
}

function render(): void {
  // A browser allows six connections to one server, so a page that nobody sees gives up its own.
  if (document.hidden) return live.rest();
  const place = currentPlace();
  live.follow(place.selector);
  showHeader(live.fleet, place, live.staleness);
  showDetail(place);
  byId('devices').hidden = place.tab !== 'devices';
  byId('listing').hidden = place.tab === 'devices';
  if (place.tab !== 'devices')
    return show(byId('listing'), live.fleet.scope && element('div.card', LISTINGS[place.tab](live.fleet)));
  devicesTab.show(place, live.selectorProblem);
  if (live.fleet.scope)
    usage.follow(addressOf('usage', { selector: live.selector }), live.revision, usageMeters);
}

function closeDetail(): void {
  const hadFocus = byId('detail').contains(document.activeElement);
  go({ open: '' });
  if (hadFocus) byId('device-list').focus();
}

byId('close').addEventListener('click', closeDetail);
document.addEventListener('keydown', (event) => {
  if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey) return;
  if (event.key === 'Escape') closeDetail();
  if (event.key !== '/') return;
  event.preventDefault();
  byId('search').focus();
});
document.addEventListener('visibilitychange', render);
window.addEventListener('hashchange', render);
render();
localStorage.setItem(PATH_ITEM, location.pathname);
