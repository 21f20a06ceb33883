import { parseDuration } from '../../../resources/duration.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import type { UsageReport, UsageFacet } from '../../../session/metrics.ts';
import type { DeviceSession } from '../../../session/device-session.ts';

const INTERVAL_MS = { min: 1000, max: 3_600_000 };
/** Reports stop when no scrape has come for three intervals, or three of the scraper's own, within these bounds. */
const IDLE_MS = { min: 5000, max: 180_000 };

export interface UsageSample extends UsageReport {
  /** By the gateway's clock. */
  time: number;
}

/** One session's last two usage reports. The device sends them only while someone reads them. */
export class UsageCache {
  static readonly #bySession = new WeakMap<DeviceSession, UsageCache>();
  latest: UsageSample | undefined;
  previous: UsageSample | undefined;
  readonly #usage: UsageFacet;
  #intervalMs = 0;
  #scrapedAt: number | undefined;
  #maxGapMs = 0;
  #idle: NodeJS.Timeout | undefined;

  /** For a scrape: never waits for the device, and keeps its reports coming. */
  static read({ session, device }: VirtualNode): UsageCache | undefined {
    if (!session?.usage) return undefined;
    const cache = UsageCache.#bySession.get(session) ?? new UsageCache(session.usage);
    UsageCache.#bySession.set(session, cache);
    const wanted = parseDuration(device.spec.node.metrics.interval);
    cache.#demand(wanted > 0 ? Math.round(Math.min(Math.max(wanted, INTERVAL_MS.min), INTERVAL_MS.max)) : 0);
    return cache;
  }

  private constructor(usage: UsageFacet) {
    this.#usage = usage;
    usage.reports$.subscribe({
      next: (report) => {
        if (this.#intervalMs === 0) return;
        this.previous = this.latest;
        this.latest = { ...report, time: Date.now() };
      },
      complete: () => clearTimeout(this.#idle),
    });
  }

  #demand(intervalMs: number): void {
    clearTimeout(this.#idle);
    if (intervalMs !== this.#intervalMs) this.#usage.watch(intervalMs);
    this.#intervalMs = intervalMs;
    if (intervalMs === 0) this.latest = this.previous = undefined;
    else this.#idle = setTimeout(() => this.#demand(0), this.#idleTimeoutMs()).unref();
  }

  #idleTimeoutMs(): number {
    const now = performance.now();
    if (this.#scrapedAt !== undefined) this.#maxGapMs = Math.max(this.#maxGapMs, now - this.#scrapedAt);
    this.#scrapedAt = now;
    return Math.min(Math.max(3 * this.#maxGapMs, 3 * this.#intervalMs, IDLE_MS.min), IDLE_MS.max);
  }
}
