import { gunzipSync } from 'node:zlib';
import { CmdKind, encodeBody, ErrorKind, MsgKind, ProtocolError, wire } from '../../protocol/envelope.ts';
import { isDeviceError, LinkError } from './errors.ts';
import { LINK_LIMITS } from './limits.ts';
import type { Link } from './link.ts';
import { metricsText } from './metrics-text.ts';
import { isZstd, unzstd } from './zstd.ts';

const GZIP_MAGIC = '1f8b';
const ignore = (): void => {};

/** What each link has been configured with; a device forgets it when it restarts. */
const configured = new WeakMap<Link, string>();

/** Asks the device for its own metrics, and gives them in the Prometheus text format. */
export async function collectMetrics(
  link: Link,
  config: { collect: string[]; extraArgs: string[] },
): Promise<string> {
  if (configured.get(link) !== JSON.stringify(config)) {
    await checkSupport(link);
    const payload = encodeBody(wire.MetricsConfigCmd, config);
    await link.channel.call({ kind: CmdKind.METRICS_CONFIG, payload }, MsgKind.DONE, ignore);
    configured.set(link, JSON.stringify(config));
  }
  return link.channel.call({ kind: CmdKind.METRICS_COLLECT }, MsgKind.DATA, decodeMetrics);
}

/** METRICS_COLLECT crashes an arhat that has its extensions off, and only this question tells. */
async function checkSupport(link: Link): Promise<void> {
  if (link.can('metrics')) return;
  if (link.agent) throw new LinkError('the device has no metrics of its own');
  try {
    await link.channel.call({ kind: CmdKind.PERIPHERAL_LIST }, MsgKind.PERIPHERAL_STATUS_LIST, ignore);
  } catch (error) {
    if (!isDeviceError(error, ErrorKind.NOT_SUPPORTED)) throw error;
    throw new LinkError(
      'the device has no metrics of its own; arhat needs extension.enabled and an endpoint',
    );
  }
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
