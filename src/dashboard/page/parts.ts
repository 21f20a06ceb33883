import { element, withAttributes, type Content } from './dom.ts';

export type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'idle' | 'free';

/** The phases of devices, jobs, offers and pods, and the states of peripherals. Any other is idle. */
const WORDS: Partial<Record<Tone, string[]>> = {
  good: ['Running', 'Succeeded', 'Accepted', 'Connected'],
  busy: ['Installing', 'Waking', 'Parking', 'Sleeping'],
  warn: ['Unhealthy', 'Offline', 'AwaitingApproval', 'Suspended', 'Expired'],
  bad: ['Unknown', 'InstallFailed', 'WakeFailed', 'Failed', 'Halted', 'Refused', 'Errored'],
};

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' });
const NUMBER = new Intl.NumberFormat('en');

export const counted = (count: number): string => NUMBER.format(count);

export function toneOf(word: string): Tone {
  return (Object.keys(WORDS) as Tone[]).find((tone) => WORDS[tone]?.includes(word)) ?? 'idle';
}

export function badge(word: string, tone = toneOf(word)): HTMLElement {
  return element(`span.badge.${tone}`, word);
}

export function time(timestamp: string | undefined): string {
  const at = Date.parse(timestamp ?? '');
  return Number.isNaN(at) ? '' : TIME.format(at);
}

/** Only an ornament: the numbers are always beside it. */
export function bar(parts: [tone: Tone, amount: number][]): HTMLElement {
  const total = parts.reduce((sum, [, amount]) => sum + amount, 0);
  const segments = parts
    .filter(([, amount]) => amount > 0)
    .map(([tone, amount]) => {
      const segment = element(`span.${tone}`);
      segment.style.flexGrow = String((100 * amount) / total);
      return segment;
    });
  return withAttributes(element('div.bar', ...segments), { 'aria-hidden': true });
}

export function table(headings: string[], rows: Content[][]): HTMLElement | undefined {
  if (rows.length === 0) return undefined;
  const line = (tag: string, cells: Content[]): HTMLElement =>
    element('tr', ...cells.map((cell) => element(tag, cell)));
  return element(
    'table',
    element('thead', line('th', headings)),
    element('tbody', ...rows.map((row) => line('td', row))),
  );
}

/** Those with no value are left out. */
export function facts(pairs: [name: string, value: Content][]): HTMLElement | undefined {
  const known = pairs.filter(([, value]) => value);
  if (known.length === 0) return undefined;
  return element('dl', ...known.flatMap(([name, value]) => [element('dt', name), element('dd', value)]));
}

export function section(title: string, content: Content): HTMLElement | undefined {
  return content ? element('section', element('h3', title), content) : undefined;
}

export function withRemark(content: Content, remark: Content): HTMLElement {
  return element('div', content, remark && element('div.muted', remark));
}
