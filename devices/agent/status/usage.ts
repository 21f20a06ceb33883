import os from 'node:os';
import { decodeBody, encodeBody, MsgKind, wire } from '../../../src/protocol/envelope.ts';
import { usageKey, MAX_TIMER_MS } from '../../../src/protocol/vocabulary.ts';
import type { Message } from '../../client/device.ts';
import { measure } from '../../system/pressure.ts';
import { readProcessTable, residentKib, type ProcessEntry } from '../../system/process-table.ts';

/** A rate needs two samples that a scraper has seen, so the first few come sooner than the interval. */
const WARM_UP_MS = [20_000, 60_000];

interface Usage {
  cpuMs: number;
  memoryKib: number;
}

/** `table` reads the system's processes, once for all who ask. */
type Meter = (table: () => ProcessEntry[]) => Usage | Promise<Usage>;

export function processUsage(processes: ProcessEntry[]): Usage {
  return {
    cpuMs: processes.reduce((sum, { cpuMs }) => sum + cpuMs, 0),
    memoryKib: processes.reduce((sum, { pid }) => sum + residentKib(pid), 0),
  };
}

/** Reports what the device and its containers use, only while the gateway asks for it. */
export class UsageReporter {
  readonly #stateDirectory: string;
  readonly #report: (message: Message) => void;
  readonly #containers = new Map<number, { meter: Meter; cpuMs: number }>();
  #intervalMs = 0;
  #warmUp: number[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(stateDirectory: string, report: (message: Message) => void) {
    this.#stateDirectory = stateDirectory;
    this.#report = report;
  }

  watch(body: Uint8Array): void {
    this.stop();
    this.#intervalMs = decodeBody(wire.UsageWatchCmd, body).intervalMs;
    this.#warmUp = [0, ...WARM_UP_MS];
    this.#schedule();
  }

  stop(): void {
    this.#intervalMs = 0;
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  /** Reports what the meter reads under the key, until the result is called. */
  track(key: number, meter: Meter): () => void {
    this.#containers.set(key, { meter, cpuMs: 0 });
    if (this.#warmUp.length === 0) {
      this.#warmUp = [...WARM_UP_MS];
      this.#schedule();
    }
    return () => this.untrack(key);
  }

  untrack(key: number): void {
    this.#containers.delete(key);
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    if (this.#intervalMs === 0) return;
    const send = (): void => {
      this.#warmUp.shift();
      void this.#sample().then((usage) =>
        this.#report({ kind: MsgKind.USAGE, payload: encodeBody(wire.UsageMsg, usage) }),
      );
      this.#schedule();
    };
    this.#timer = setTimeout(send, Math.min(this.#warmUp[0] ?? Infinity, this.#intervalMs, MAX_TIMER_MS));
  }

  async #readMeters(): Promise<wire.UsageMsg.Container.$Properties[]> {
    let table: ProcessEntry[] | undefined;
    const readings = [...this.#containers].map(async ([key, container]) => {
      const { cpuMs, memoryKib } = await container.meter(() => (table ??= readProcessTable()));
      // It never falls, though an orphan takes its time with it; and metrics-server drops a pod that shows 0.
      container.cpuMs = Math.max(container.cpuMs, 1, cpuMs);
      return { key, cpuMs: container.cpuMs, memoryKib };
    });
    return (await Promise.allSettled(readings)).flatMap((each) =>
      each.status === 'fulfilled' ? each.value : [],
    );
  }

  async #sample(): Promise<wire.UsageMsg.$Properties> {
    const containers = await this.#readMeters();
    const { memory, disk } = measure(this.#stateDirectory);
    const { user, system } = process.cpuUsage();
    const agent = {
      key: usageKey(),
      cpuMs: Math.round((user + system) / 1000),
      memoryKib: Math.round(process.memoryUsage.rss() / 1024),
    };
    return {
      cpuMs: os.cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0),
      memoryKib: Math.round((memory.total - memory.available) / 1024),
      diskAvailableKib: Math.round(disk.available / 1024),
      uptimeSeconds: Math.round(os.uptime()),
      containers: [agent, ...containers],
    };
  }
}
