import { gunzipSync } from 'node:zlib';
import { CmdKind, encodeBody, MsgKind, ProtocolError, wire } from '../../../protocol/envelope.ts';
import type { MetricsFacet } from '../../../session/metrics.ts';
import type { Channel } from '../channel/channel.ts';
import { LINK_LIMITS } from '../channel/limits.ts';
import { metricsText } from './metrics-text.ts';
import { isZstd, unzstd } from './zstd.ts';

const GZIP_MAGIC = '1f8b';

/** What each channel's device has been configured with; it forgets that when it restarts. */
const configured = new WeakMap<Channel, string>();

export function metricsFacet(channel: Channel): MetricsFacet {
  return {
    isAnnounced: channel.can('metrics'),
    async collect(config) {
      if (configured.get(channel) !== JSON.stringify(config)) {
        const payload = encodeBody(wire.MetricsConfigCmd, config);
        await channel.call({ kind: CmdKind.METRICS_CONFIG, payload }, MsgKind.DONE, () => {});
        configured.set(channel, JSON.stringify(config));
      }
      return channel.call({ kind: CmdKind.METRICS_COLLECT }, MsgKind.DATA, decodeMetrics);
    },
  };
}

export function decodeMetrics(body: Uint8Array): string {
  const { metricsBytes } = LINK_LIMITS;
  const bytes = Buffer.from(body);
  try {
    const isGzip = bytes.toString('hex', 0, 2) === GZIP_MAGIC;
    const text = isZstd(bytes)
      ? metricsText(unzstd(bytes, metricsBytes), metricsBytes)
      : (isGzip ? gunzipSync(bytes, { maxOutputLength: metricsBytes }) : bytes).toString();
    return text.replace(/[^\P{Cc}\n\t]/gu, '');
  } catch (cause) {
    throw new ProtocolError(`the device's metrics cannot be read: ${(cause as Error).message}`, { cause });
  }
}
