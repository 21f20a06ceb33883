import type { DeviceRow } from '../messages.ts';
import { element, show, withAttributes } from './dom.ts';
import { badge } from './parts.ts';
import { go } from './place.ts';

const ROW_PIXELS = 34;
/** Drawn beyond each edge, so that scrolling shows no gap. */
const SPARE_ROWS = 8;

/** A list of any length, of which only the rows in sight are in the document. */
export class DeviceList {
  readonly #viewport: HTMLElement;
  readonly #nameOf: (key: string) => string;
  #rows: DeviceRow[] = [];
  #open = '';
  /** By key, so that it stays on its device while others come and go. */
  #cursor = '';

  constructor(viewport: HTMLElement, nameOf: (key: string) => string) {
    this.#viewport = viewport;
    this.#nameOf = nameOf;
    viewport.style.setProperty('--row-height', `${ROW_PIXELS}px`);
    viewport.addEventListener('scroll', () => this.#draw());
    viewport.addEventListener('keydown', (event) => this.#onKey(event));
    viewport.addEventListener('click', ({ target }) => {
      const key = (target as HTMLElement).closest<HTMLElement>('[data-key]')?.dataset.key;
      if (key) go({ open: (this.#cursor = key) });
    });
    new ResizeObserver(() => this.#draw()).observe(viewport);
  }

  show(rows: DeviceRow[], open: string): void {
    this.#rows = rows;
    this.#open = open;
    this.#draw();
  }

  #cursorIndex(): number {
    return Math.max(
      0,
      this.#rows.findIndex(({ key }) => key === this.#cursor),
    );
  }

  #onKey(event: KeyboardEvent): void {
    const viewport = this.#viewport;
    const page = Math.floor(viewport.clientHeight / ROW_PIXELS);
    const steps: Record<string, number> = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
      Enter: 0,
    };
    const step = steps[event.key];
    if (step === undefined || this.#rows.length === 0) return;
    event.preventDefault();
    const index = Math.max(0, Math.min(this.#cursorIndex() + step, this.#rows.length - 1));
    this.#cursor = this.#rows[index]?.key ?? '';
    const top = index * ROW_PIXELS;
    const bottom = (index + 1) * ROW_PIXELS;
    viewport.scrollTop = Math.min(top, Math.max(viewport.scrollTop, bottom - viewport.clientHeight));
    this.#draw();
    if (event.key === 'Enter') go({ open: this.#cursor });
  }

  #draw(): void {
    const { scrollTop, clientHeight } = this.#viewport;
    const count = Math.ceil(clientHeight / ROW_PIXELS) + 2 * SPARE_ROWS;
    const first = Math.max(
      0,
      Math.min(Math.floor(scrollTop / ROW_PIXELS) - SPARE_ROWS, this.#rows.length - count),
    );
    const cursor = this.#cursorIndex();
    const inSight = this.#rows.slice(first, first + count);
    const whole = element('div', ...inSight.map((row, at) => this.#option(row, first + at, cursor)));
    whole.style.height = `${this.#rows.length * ROW_PIXELS}px`;
    whole.style.paddingTop = `${first * ROW_PIXELS}px`;
    show(this.#viewport, whole);
    this.#viewport.setAttribute('aria-activedescendant', `device-${cursor}`);
  }

  #option(
    { key, phase, isCordoned, pods, agent, problem }: DeviceRow,
    index: number,
    cursor: number,
  ): HTMLElement {
    const row = element(
      index === cursor ? 'div.row.cursor' : 'div.row',
      element('span.name', this.#nameOf(key)),
      element('span', badge(phase), isCordoned && element('span.muted', ' cordoned')),
      element('span', pods),
      element('span.muted', agent),
      element('span', problem),
    );
    return withAttributes(row, {
      id: `device-${index}`,
      role: 'option',
      'data-key': key,
      'aria-selected': key === this.#open,
      'aria-posinset': index + 1,
      'aria-setsize': this.#rows.length,
    });
  }
}
