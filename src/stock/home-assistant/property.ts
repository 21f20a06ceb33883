import { messageOf } from '../errors.ts';
import { MAX_VALUE_LENGTH } from '../../protocol/readings.ts';
import { MAX_TIMER_MS } from '../../protocol/vocabulary.ts';
import type { StockMessage } from '../message.ts';
import type { PropertyDescription, Value } from '../thing.ts';
import type { Entity } from './entity.ts';
import type { Facet, State } from './config/facet.ts';
import type { Payload } from './config/payload.ts';
import type { Reader } from './router.ts';
import { OVER_STEP_RATE } from './step-limiter.ts';

/** Stands for the origin of a value that the device has not just reported. */
const EARLIER: StockMessage = { topic: '', payload: Buffer.alloc(0), isRetained: true };

/** A value that is too long to show is kept just too long, and as a copy, since a slice would keep all of it. */
function bounded(value: Value): Value {
  if (typeof value !== 'string' || value.length <= MAX_VALUE_LENGTH) return value;
  return Buffer.from(value.slice(0, MAX_VALUE_LENGTH + 1)).toString();
}

/** A facet of an entity, with its value. */
export class Property implements Reader {
  readonly entity: Entity;
  readonly facet: Facet;
  /** Its device gives it one that no other has. */
  id = '';
  /** Undefined until the device has reported it. */
  value: Value | undefined;
  /** When the device reported it, by the space's clock; 0 if it is from a stored copy. */
  at = 0;
  /** Of its last reading. */
  #steps = 0;
  #hasProblem = false;
  #expiry: NodeJS.Timeout | undefined;
  #offDelay: NodeJS.Timeout | undefined;

  constructor(entity: Entity, facet: Facet) {
    this.entity = entity;
    this.facet = facet;
  }

  /** Only one with a state is read. */
  get topic(): string {
    return (this.facet.state as State).topic;
  }

  describedAs(id: string): PropertyDescription {
    const { type, unit, min, max, options, state, write } = this.facet;
    return { id, type, unit, min, max, options, isWritable: Boolean(write), isWriteOnly: !state };
  }

  read(payload: Payload): void {
    const { template, decode, isEvent } = this.facet.state as State;
    if (isEvent && payload.at === 0) return;
    const { steps } = this.entity.device.space;
    if (!steps.allows(this.#steps)) return this.#fail(OVER_STEP_RATE, payload);
    try {
      const text = payload.through(template);
      const value = text === undefined ? undefined : decode(text, this.entity);
      if (value === undefined) return;
      if (this.#hasProblem) this.#setProblem(undefined);
      this.#take(value, payload);
    } catch (error) {
      this.#fail(messageOf(error), payload);
    } finally {
      this.#steps = steps.spendOn(payload, template);
    }
  }

  /** Takes over from the one that an earlier config made, if that read the same. */
  succeed({ facet, value, at }: Property): void {
    if (value === undefined || !this.facet.state) return;
    if (facet.state?.topic !== this.topic || facet.type !== this.facet.type || facet.unit !== this.facet.unit)
      return;
    this.value = value;
    this.at = at;
    this.#startTimers();
  }

  /** After its id or its availability has changed. */
  repeat(): void {
    this.#report(this.value ?? null, EARLIER);
  }

  stopTimers(): void {
    clearTimeout(this.#expiry);
    clearTimeout(this.#offDelay);
  }

  stop(): void {
    this.stopTimers();
    if (this.#hasProblem) this.#setProblem(undefined);
  }

  #take(value: Value, { at, message }: Payload): void {
    this.value = bounded(value);
    this.at = at;
    this.#startTimers();
    this.#report(value, message);
  }

  #fail(problem: string, payload: Payload): void {
    if (!this.#hasProblem) this.#setProblem(problem);
    // The earlier value is no longer what the device says.
    if (this.value !== undefined && this.value !== null) this.#take(null, payload);
  }

  #report(value: Value, from: StockMessage): void {
    const { device, isHidden } = this.entity;
    device.space.context.report(device.id, this.id, isHidden ? null : value, from);
  }

  #startTimers(): void {
    const { expireAfter, offDelay } = this.facet.state as State;
    if (expireAfter !== undefined && expireAfter > 0)
      this.#expiry = this.#expiry?.refresh() ?? this.#after(expireAfter, () => null);
    if (offDelay !== undefined && this.value === true)
      this.#offDelay = this.#offDelay?.refresh() ?? this.#after(offDelay, () => this.value && false);
  }

  #after(seconds: number, next: () => Value | undefined): NodeJS.Timeout {
    const lapse = (): void => {
      this.value = next();
      this.repeat();
    };
    return setTimeout(lapse, Math.min(Math.max(seconds, 0) * 1000, MAX_TIMER_MS)).unref();
  }

  #setProblem(problem: string | undefined): void {
    const { device, subject } = this.entity;
    const { name } = this.facet;
    this.#hasProblem = problem !== undefined;
    device.space.context.setProblem(device.id, name ? `${subject} ${name}` : subject, problem);
  }
}
