/** Null is a value that the device says it does not have. So is a number that is not finite. */
export type Value = string | number | bigint | boolean | null;

export interface PropertyDescription {
  /** The device's own id for it. The property's name is made from this. */
  id: string;
  /** A number may be reported as its text. It is written as a number, or as a bigint if it is too large for that. */
  type: 'number' | 'boolean' | 'text';
  /** The device keeps it in this form, and so may report what was written rounded, or spelt otherwise. */
  storedAs?: 'float32' | 'float64' | 'time';
  unit?: string;
  isWritable?: boolean;
  /** The device never reports it, so no write can be confirmed. */
  isWriteOnly?: boolean;
  min?: number;
  max?: number;
  /** The only texts that may be written. */
  options?: readonly string[];
}

/** What becomes one Peripheral: a plug, a lamp behind a bridge, or the bridge itself. */
export interface ThingDescription {
  /** What its owner calls it. */
  name?: string;
  manufacturer?: string;
  model?: string;
  /** Of its firmware. */
  version?: string;
  /** It is reached through another, and so does not stand for the Node. */
  isBridged?: boolean;
  /** It disconnects between its wakes. */
  wakeIntervalSeconds?: number;
  properties: readonly PropertyDescription[];
  /** By the device's own ids. */
  operations?: readonly string[];
}
