import type { PropertyDescription, Value } from '../../thing.ts';
import type { Json } from './json.ts';

export interface Request {
  method: string;
  params?: Json;
}

/** One value in a component's status. */
export interface Field extends Pick<PropertyDescription, 'type' | 'unit' | 'min' | 'max'> {
  /** For a value that is not plain. It is not given null. */
  read?(raw: unknown): Value;
  /** Throws `Unsupported` for a value that its type cannot rule out. */
  write?(id: number, value: NonNullable<Value>): Request;
  /** The device refuses the request unless it also sets the output or the brightness. */
  needsBrightness?: boolean;
  /** A virtual component's or a BTHome sensor's: the type is that of the value. */
  isAnyType?: boolean;
}

/** What all components of a type, such as `switch`, have in common. */
export interface Kind {
  /** Of its methods. */
  namespace: string;
  /** By their paths, with dots. Its other values do not show. */
  fields: ReadonlyMap<string, Field>;
  operations: ReadonlyMap<string, (id: number) => Request>;
}
