export interface IntegerType {
  kind: 'integer';
  name: string;
  bits: number;
  isSigned: boolean;
}

export type ScalarType =
  | IntegerType
  | { kind: 'float'; name: string; bits: 32 | 64 }
  | { kind: 'boolean' | 'string' | 'time'; name: string };

export type Datatype = ScalarType | { kind: 'array'; name: string; element: ScalarType };

export const UINT32 = 7;
export const BOOLEAN = 11;
export const TEMPLATE_TYPE = 19;

const integers = (isSigned: boolean): IntegerType[] =>
  [8, 16, 32, 64].map((bits) => ({
    kind: 'integer',
    name: `${isSigned ? '' : 'U'}Int${bits}`,
    bits,
    isSigned,
  }));

/** From 1 on. From 22 on come their arrays, in the same order. */
const SCALARS: ScalarType[] = [
  ...integers(true),
  ...integers(false),
  { kind: 'float', name: 'Float', bits: 32 },
  { kind: 'float', name: 'Double', bits: 64 },
  { kind: 'boolean', name: 'Boolean' },
  { kind: 'string', name: 'String' },
  { kind: 'time', name: 'DateTime' },
];

/** Those that can be a property: [payloads-metric-datatype-value] */
export const DATATYPES: ReadonlyMap<number | undefined, Datatype> = new Map<number, Datatype>([
  ...SCALARS.map((type, at): [number, Datatype] => [1 + at, type]),
  [14, { kind: 'string', name: 'Text' }],
  [15, { kind: 'string', name: 'UUID' }],
  ...SCALARS.map((element, at): [number, Datatype] => [
    22 + at,
    { kind: 'array', name: `${element.name}Array`, element },
  ]),
]);

const OTHERS = new Map([
  [0, 'without a datatype'],
  [16, 'as a DataSet cannot be a property'],
  [17, 'as Bytes cannot be a property'],
  [18, 'as a File cannot be a property'],
  [TEMPLATE_TYPE, 'as a template that is empty or nested too deeply'],
]);

/** Completes "left out". */
export function whyLeftOut(datatype = 0): string {
  return OTHERS.get(datatype) ?? 'for an unknown datatype';
}
