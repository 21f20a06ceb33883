import type { EdgeDeviceSpecInput } from '../resources/edge-device.ts';
import type { Fields } from '../input/typed-fields.ts';

interface Described<Kind, Spec> {
  kind: Kind;
  line: number;
  metadata: {
    name: string;
    namespace: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
  };
  /** Only what the file mentions. */
  spec: Spec;
}

export interface DeviceEntry extends Described<'EdgeDevice', EdgeDeviceSpecInput> {
  /** One that the file chose. */
  password?: string;
}

export type PeripheralEntry = Described<'Peripheral', Fields & { deviceName: string }>;

/** An object that a file asks for. */
export type Entry = DeviceEntry | PeripheralEntry;

export const RESOURCES = { EdgeDevice: 'edgedevices', Peripheral: 'peripherals' } as const;
