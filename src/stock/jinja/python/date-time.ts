import { fail, quoted } from './errors.ts';
import { ITEM_STEPS, spend } from './limits.ts';
import { digitsOf } from './exact.ts';

const ISO_TIME =
  /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(?:[.,](\d{1,6})\d{0,6})?(Z|[+-]\d\d(?::?\d\d)?)?)?$/;
const DAYS = ['Sunday', 'Monday', 'Tuesday', 'Wednesday', 'Thursday', 'Friday', 'Saturday'];
const MONTHS = 'January February March April May June July August September October November December'.split(
  ' ',
);
/** Where each is in an ISO time. */
const DIRECTIVES = new Map(
  Object.entries({
    Y: [0, 4],
    y: [2, 4],
    m: [5, 7],
    d: [8, 10],
    F: [0, 10],
    H: [11, 13],
    M: [14, 16],
    S: [17, 19],
    R: [11, 16],
    T: [11, 19],
    X: [11, 19],
  }),
);
const FIELDS = new Map(
  Object.entries({ year: 'Y', month: 'm', day: 'd', hour: 'H', minute: 'M', second: 'S', microsecond: 'f' }),
);

/** Python's datetime. The local zone is UTC, so that every replica gives the same. */
export class DateTime {
  /** What a clock in its zone shows, as if that were UTC. */
  readonly #clock: Date;
  readonly #microseconds: number;
  /** Undefined for a time that names no zone. */
  readonly #offsetMinutes: number | undefined;

  private constructor(clock: Date, microseconds: number, offsetMinutes: number | undefined) {
    this.#clock = clock;
    this.#microseconds = microseconds;
    this.#offsetMinutes = offsetMinutes;
  }

  /** Undefined outside the years 1 to 9999. */
  static fromSeconds(seconds: number): DateTime | undefined {
    if (!Number.isFinite(seconds)) return undefined;
    const fraction = Math.sign(seconds) * Number(digitsOf((seconds % 1) * 1e6, 0));
    const carry = Math.floor(fraction / 1e6);
    const clock = new Date((Math.trunc(seconds) + carry) * 1000);
    const year = clock.getUTCFullYear();
    return year >= 1 && year <= 9999 ? new DateTime(clock, fraction - carry * 1e6, 0) : undefined;
  }

  static parse(text: string): DateTime | undefined {
    const [, date, time = '00:00', second = ':00', fraction = '', zone] = ISO_TIME.exec(text) ?? [];
    const clock = new Date(`${date}T${time}${second}Z`);
    // Date takes 30 February for a day in March.
    if (!date || !(clock.getUTCFullYear() >= 1) || !clock.toISOString().startsWith(date)) return undefined;
    return new DateTime(
      clock,
      Number(fraction.padEnd(6, '0')),
      zone === undefined ? undefined : minutesOf(zone),
    );
  }

  get seconds(): number {
    return this.#clock.getTime() / 1000 - (this.#offsetMinutes ?? 0) * 60 + this.#microseconds / 1e6;
  }

  field(name: string): number | undefined {
    const letter = FIELDS.get(name);
    return letter === undefined ? undefined : Number(this.#directive(letter));
  }

  isoformat(separator = 'T'): string {
    const fraction = this.#microseconds === 0 ? '' : `.${this.#directive('f')}`;
    return `${this.#directive('F')}${separator}${this.#directive('T')}${fraction}${this.#zone(':')}`;
  }

  strftime(format: string): string {
    return format.replace(/%(-?)(.?)/gs, (_, isUnpadded: string, letter: string) => {
      const text = this.#directive(letter);
      return isUnpadded ? text.replace(/^0+(?=\d+$)/, '') : text;
    });
  }

  #directive(letter: string): string {
    spend(5 * ITEM_STEPS);
    const range = DIRECTIVES.get(letter);
    if (range) return this.#clock.toISOString().slice(...range);
    const hour = this.#clock.getUTCHours();
    switch (letter) {
      case 'f':
        return String(this.#microseconds).padStart(6, '0');
      case 'z':
        return this.#zone('');
      case 'I':
        return String(hour % 12 || 12).padStart(2, '0');
      case 'p':
        return hour < 12 ? 'AM' : 'PM';
      case 'a':
      case 'A':
        return DAYS[this.#clock.getUTCDay()]!.slice(0, letter === 'a' ? 3 : undefined);
      case 'b':
      case 'B':
        return MONTHS[this.#clock.getUTCMonth()]!.slice(0, letter === 'b' ? 3 : undefined);
      case '%':
        return '%';
      default:
        return fail(`the time format ${quoted(`%${letter}`)} is not supported`);
    }
  }

  #zone(separator: string): string {
    if (this.#offsetMinutes === undefined) return '';
    const minutes = Math.abs(this.#offsetMinutes);
    const parts = [Math.floor(minutes / 60), minutes % 60].map((part) => String(part).padStart(2, '0'));
    return (this.#offsetMinutes < 0 ? '-' : '+') + parts.join(separator);
  }
}

function minutesOf(zone: string): number {
  const digits = zone.replace(/\D/g, '');
  return (zone.startsWith('-') ? -1 : 1) * (Number(digits.slice(0, 2)) * 60 + Number(digits.slice(2)));
}
