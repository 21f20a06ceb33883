import type { FirmwareOptions } from './options.ts';

export type Prefix = 'cmnd' | 'stat' | 'tele';
export type BootReason = 'Power On' | 'Software/System restart' | 'Deep-Sleep Wake';

const PREFIXES: Prefix[] = ['cmnd', 'stat', 'tele'];

/** What a plug keeps in its flash and its memory. */
export class PlugState {
  readonly settings: FirmwareOptions & { topic: string };
  readonly power: boolean[];
  readonly light = { Dimmer: 100, Color: 'FFFFFF0000', CT: 153 };
  otaUrl = 'http://ota.example/tasmota/release-14.4.1/tasmota.bin.gz';
  /** Goes up ten seconds into a boot, and never while deep sleep is set. */
  bootCount = 7;
  bootReason: BootReason = 'Power On';
  bootedAt = Date.now();
  isMinimal = false;
  /** Since the boot. */
  connections = 0;

  constructor(options: FirmwareOptions) {
    this.settings = { ...options, topic: options.topic ?? `tasmota_${options.mac.slice(6)}` };
    this.power = Array.from({ length: options.relays }, () => false);
  }

  get uptimeSeconds(): number {
    return Math.floor((Date.now() - this.bootedAt) / this.settings.secondMs);
  }

  get version(): string {
    return `${this.settings.version}(${this.isMinimal ? 'minimal' : 'release-tasmota'})`;
  }

  get clientId(): string {
    return `DVES_${this.settings.mac.slice(6)}`;
  }

  get hostname(): string {
    return `${this.settings.topic.replaceAll('_', '-')}-${parseInt(this.settings.mac.slice(8), 16) % 8192}`;
  }

  /** Ends in a slash. */
  path(prefix: Prefix, topic = this.settings.topic): string {
    const { fullTopic, prefixes, mac } = this.settings;
    // Commands always have their prefix, so that a plug does not obey its own replies.
    const pattern =
      prefix === 'cmnd' && !fullTopic.includes('%prefix%') ? `${fullTopic}/%prefix%` : fullTopic;
    return `${pattern}/`
      .replace('%prefix%', prefixes[PREFIXES.indexOf(prefix)] ?? prefix)
      .replace('%topic%', topic)
      .replace('%hostname%', this.hostname)
      .replace('%id%', mac.slice(6))
      .replace(/\/+/g, '/');
  }

  /** Such as `['POWER2', 'ON']`. */
  relay(at: number): [name: string, text: string] {
    const name = this.power.length > 1 ? `POWER${at + 1}` : 'POWER';
    return [name, this.settings.stateTexts[this.power[at] ? 1 : 0]];
  }
}
