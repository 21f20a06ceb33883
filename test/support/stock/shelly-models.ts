// Invented devices in the shapes that Shelly's API documents.
export type Json = Record<string, any>;

export interface ShellyModel {
  id: string;
  app: string;
  model: string;
  /** Of the components that GetStatus lists, without `sys`. */
  status: Json;
  /** Those that only GetComponents lists. */
  dynamic?: { key: string; status: Json; config: Json }[];
  wakeSeconds?: number;
}

const network = () => ({
  ble: {},
  cloud: { connected: false },
  mqtt: { connected: true },
  wifi: { sta_ip: '192.0.2.17', status: 'got ip', ssid: 'backroom', rssi: -61 },
  ws: { connected: false },
});

const meter = () => ({
  apower: 0,
  voltage: 231.4,
  current: 0,
  aenergy: { total: 1204.5, by_minute: [0, 0, 0], minute_ts: 1_800_000_000 },
  temperature: { tC: 41.5, tF: 106.7 },
});

export const relay = (id = 'shellyplus1pm-a8032ab10001'): ShellyModel => ({
  id,
  app: 'Plus1PM',
  model: 'SNSW-001P16EU',
  status: {
    ...network(),
    'input:0': { id: 0, state: false },
    'switch:0': { id: 0, source: 'init', output: false, ...meter() },
  },
});

export const cover = (): ShellyModel => ({
  id: 'shelly2pmg3-a8032ab10002',
  app: 'S2PMG3',
  model: 'S3SW-002P16EU',
  status: {
    ...network(),
    'cover:0': { id: 0, source: 'init', state: 'closed', current_pos: 0, pos_control: true, ...meter() },
    'input:0': { id: 0, state: null },
  },
});

export const strip = (): ShellyModel => ({
  id: 'shellyplusrgbwpm-a8032ab10003',
  app: 'PlusRGBWPM',
  model: 'SNDC-0D4P10WW',
  status: {
    ...network(),
    'rgbw:0': { id: 0, output: false, brightness: 40, rgb: [255, 255, 255], white: 0 },
  },
});

export const thermometer = (): ShellyModel => ({
  id: 'shellyhtg3-a8032ab10004',
  app: 'HTG3',
  model: 'S3SN-0U12A',
  wakeSeconds: 7200,
  status: {
    ...network(),
    'devicepower:0': { id: 0, battery: { V: 5.9, percent: 92 }, external: { present: false } },
    ht_ui: {},
    'humidity:0': { id: 0, rh: 48.5 },
    'temperature:0': { id: 0, tC: 4.5, tF: 40.1 },
  },
});

export const SENSOR_KEY = '00112233445566778899aabbccddeeff';

/** A relay with virtual components and a Bluetooth sensor. */
export const hub = (): ShellyModel => {
  const virtual = (key: string, value: unknown, config: Json = {}) => ({
    key,
    status: value === undefined ? {} : { value, source: '', last_update_ts: 0 },
    config: { id: 200, name: key, access: '*', ...config },
  });
  const addr = '7c:c6:b6:00:00:01';
  return {
    ...relay('shelly1pmg4-a8032ab10005'),
    dynamic: [
      virtual('boolean:200', false),
      virtual('number:200', 20, { min: 5, max: 30, meta: { ui: { unit: '°C' } } }),
      virtual('number:201', 7, { id: 201, access: 'cr' }),
      virtual('text:200', 'hello'),
      virtual('enum:200', 'eco', { options: ['eco', 'boost'] }),
      virtual('button:200', undefined),
      {
        key: 'bthomedevice:200',
        status: { id: 200, rssi: -70, battery: 88, packet_id: 3, last_updated_ts: 1_800_000_000 },
        config: { id: 200, addr, key: SENSOR_KEY },
      },
      { key: 'bthomesensor:200', status: { id: 200, value: 3.5 }, config: { id: 200, addr, obj_id: 0x45 } },
      { key: 'bthomesensor:201', status: { id: 201, value: true }, config: { id: 201, addr, obj_id: 0x2d } },
    ],
  };
};
