import type { Writable } from 'node:stream';
import type { DeviceEntry } from '../fleet/store/entry.ts';
import type { LabelSelector } from '../resources/schema.ts';
import { devicesMatching, type FleetView } from './fleet-view.ts';
import { HEARTBEAT_MS, type Lists, type Update } from './messages.ts';
import { deviceRow } from './rows.ts';

const PACE_MS = 250;

/** Writes an Update on each line until the page goes: first everything, then what has changed. */
export function feed(view: FleetView, selector: LabelSelector, page: Writable): void {
  const snapshot = devicesMatching(view, selector);
  let sent: { lists: Lists; trouble: string | undefined; at: number } | undefined;

  function sendNews(): void {
    // Nothing queues for a slow page: its snapshot catches up in one step once it reads again.
    if (page.writableNeedDrain) return;
    const keys = [...new Set(snapshot.refresh())];
    const lists = view.lists();
    const trouble = view.trouble;
    const newLists = Object.entries(lists).filter(
      ([name, rows]) => rows !== sent?.lists[name as keyof Lists],
    );
    const hasNews = keys.length + newLists.length > 0 || trouble !== sent?.trouble;
    if (sent && !hasNews && performance.now() - sent.at < HEARTBEAT_MS) return;
    const update: Update = {
      scope: sent ? undefined : view.scope,
      changed: keys.flatMap((key) => snapshot.get(key) ?? []).map((entry) => deviceRow(entry as DeviceEntry)),
      gone: keys.filter((key) => !snapshot.get(key)),
      ...Object.fromEntries(newLists),
      trouble,
    };
    page.write(`${JSON.stringify(update)}\n`);
    sent = { lists, trouble, at: performance.now() };
  }

  sendNews();
  const timer = setInterval(sendNews, PACE_MS);
  page.once('close', () => clearInterval(timer));
}
