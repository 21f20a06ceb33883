import { DeviceList } from './device-list.ts';
import { byId, element, show } from './dom.ts';
import type { Fleet } from './fleet.ts';
import { phaseTiles } from './overview.ts';
import { counted } from './parts.ts';
import { amend, type Place } from './place.ts';

const FIELDS = ['search', 'selector'] as const;
/** Half a selector is seldom a valid one, and each new one brings the whole list again. */
const TYPING_PAUSE_MS = 300;

/** The tiles, the filters and the list. */
export class DevicesTab {
  readonly #fleet: Fleet;
  readonly #list: DeviceList;
  /** What the address last had in each field, which is overwritten only when that changes. */
  readonly #filled = { search: '', selector: '' };

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
    this.#list = new DeviceList(byId('device-list'), (key) => fleet.nameOf(key));
    for (const field of FIELDS) {
      const input = byId<HTMLInputElement>(field);
      const apply = (): void => {
        amend({ [field]: (this.#filled[field] = input.value) });
        byId('device-list').scrollTop = 0;
      };
      let timer: ReturnType<typeof setTimeout> | undefined;
      input.addEventListener('input', () => {
        clearTimeout(timer);
        if (field === 'search') apply();
        else timer = setTimeout(apply, TYPING_PAUSE_MS);
      });
    }
  }

  show(place: Place, selectorProblem: string): void {
    for (const field of FIELDS) {
      if (this.#filled[field] !== place[field])
        byId<HTMLInputElement>(field).value = this.#filled[field] = place[field];
    }
    byId('selector').ariaInvalid = String(selectorProblem !== '');
    show(
      byId('selector-problem'),
      selectorProblem && element('p', `${selectorProblem}. Until then, no label is applied.`),
    );
    const found = this.#fleet.found(place.search);
    const rows = place.phase ? found.filter(({ phase }) => phase === place.phase) : found;
    show(byId('phases'), ...phaseTiles(found, place));
    show(byId('count'), `${counted(rows.length)} shown`);
    show(byId('no-devices'), rows.length === 0 && element('p.empty', this.#whyEmpty(place)));
    this.#list.show(rows, place.open);
  }

  #whyEmpty({ search, selector, phase }: Place): string {
    const { scope } = this.#fleet;
    if (!scope) return 'Loading…';
    if (search || selector || phase) return 'No device matches.';
    return `No devices. Add one with "motelet device add"${scope.namespace ? ', or start this with -n NAMESPACE or -A' : ''}.`;
  }
}
