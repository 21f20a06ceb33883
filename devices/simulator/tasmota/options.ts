export interface FirmwareOptions {
  /** Twelve hex digits. */
  mac: string;
  /** By default `tasmota_` and the end of the MAC address. */
  topic?: string;
  fullTopic: string;
  /** For commands, replies and telemetry. */
  prefixes: readonly [string, string, string];
  /** For off and on. */
  stateTexts: readonly [string, string];
  name: string;
  model: string;
  version: string;
  relays: number;
  hasMeter: boolean;
  /** Its last relay is a dimmable light with colours. */
  hasLight: boolean;
  hasDiscovery: boolean;
  /** SetOption4: a reply comes under the command's name, and not RESULT. */
  repliesByName: boolean;
  telePeriodMs: number;
  /** With 0 it never sleeps. */
  deepSleepSeconds: number;
  /** The length of the device's second, by which it boots, downloads and sleeps. Tests shorten it. */
  secondMs: number;
  /** An update does not fit beside the running image, and so goes through the minimal one. */
  needsMinimalImage: boolean;
  /** The version of the image at a URL. Undefined if there is none. */
  versionAt: (url: string) => string | undefined;
  /** Each command that arrives over MQTT. */
  onCommand?: (name: string, payload: string) => void;
}

export const DEFAULTS: FirmwareOptions = {
  mac: 'A4CF12C0FFEE',
  fullTopic: '%prefix%/%topic%/',
  prefixes: ['cmnd', 'stat', 'tele'],
  stateTexts: ['OFF', 'ON'],
  name: 'Tasmota',
  model: 'Simulated plug',
  version: '14.3.0',
  relays: 1,
  hasMeter: true,
  hasLight: false,
  hasDiscovery: true,
  repliesByName: false,
  telePeriodMs: 300_000,
  deepSleepSeconds: 0,
  secondMs: 1000,
  needsMinimalImage: true,
  versionAt: (url) => /release-(\d+\.\d+\.\d+)\//.exec(url)?.[1],
};
