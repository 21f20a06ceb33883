// What a platform makes of a config. Nothing here may keep the Config, as thousands of these stay in memory.
import type { PropertyDescription, Value } from '../../thing.ts';
import type { StateTemplate } from './payload.ts';

export interface Command {
  topic: string;
  payload: string;
}

/** The other values of the same entity. */
export interface Siblings {
  valueNamed(name: string): Value | undefined;
}

export const NO_SIBLINGS: Siblings = { valueNamed: () => undefined };

/** Undefined leaves the value as it is. Throws for text that makes no sense. */
export type Decode = (text: string, siblings: Siblings) => Value | undefined;
export type Write = (value: NonNullable<Value>, siblings: Siblings) => Command;

export interface State {
  topic: string;
  template: StateTemplate | undefined;
  decode: Decode;
  /** The value is unknown after so many seconds without another. */
  expireAfter?: number;
  /** True becomes false after so many seconds. */
  offDelay?: number;
  /** It tells of a moment, so a stored copy means nothing. */
  isEvent?: boolean;
}

/** One value of an entity. It is left out if it can be neither read nor written. */
export interface Facet extends Pick<PropertyDescription, 'type' | 'unit' | 'min' | 'max' | 'options'> {
  /** Absent for the entity's main value. */
  name?: string;
  state?: State;
  write?: Write;
}

export interface Action {
  /** Absent for the entity's main action. */
  name?: string;
  command(data: string): Command;
}

export interface Features {
  facets?: Facet[];
  actions?: Action[];
  /** It restarts the device. */
  restart?: Action;
  /** It installs the firmware that the facet `latest` names. */
  install?: Action;
}
