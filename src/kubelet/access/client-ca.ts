import { X509Certificate } from 'node:crypto';
import { messageOf, type Logger } from '../../telemetry/logger.ts';
import type { ClusterApi } from '../backend.ts';
import type { Limits } from '../limits.ts';
import { pause, retryDelay } from '../waiting.ts';
import { unlessAborted } from '../../protocol/unless-aborted.ts';

const CONFIG_MAP = '/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication';
/** OpenSSL's trust settings, in DER: SEQUENCE { SEQUENCE { id-kp-clientAuth } }. */
const TRUSTED_FOR_CLIENTS = Buffer.from('300c300a06082b06010505070302', 'hex');

/** Reads the cluster's client CA until aborted. The last one read stays in force through any failure. */
export async function followClientCa(
  { api, log, limits }: { api: ClusterApi; log: Logger; limits: Limits },
  use: (bundle: string) => void,
  signal: AbortSignal,
): Promise<void> {
  let current: string | undefined;
  let failures = 0;
  while (!signal.aborted) {
    try {
      const { data } = await unlessAborted(api.get<{ data?: Record<string, string> }>(CONFIG_MAP), signal);
      const bundle = data?.['client-ca-file'] ?? '';
      if (bundle !== current) use(trustAnchors(bundle));
      if (!bundle && current !== '')
        log.warn('the cluster publishes no client CA; callers need bearer tokens');
      current = bundle;
      failures = 0;
    } catch (error) {
      if (failures++ === 0 && !signal.aborted) {
        log.warn({ error: messageOf(error) }, "cannot read the cluster's client CA; will keep trying");
      }
    }
    await pause(failures ? retryDelay(failures, limits) : limits.clientCaReloadMs, signal);
  }
}

/** Kubernetes trusts every certificate in a bundle. OpenSSL trusts an intermediate only if it is marked. */
function trustAnchors(bundle: string): string {
  const certificates = bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return certificates
    .map((pem) => Buffer.concat([new X509Certificate(pem).raw, TRUSTED_FOR_CLIENTS]).toString('base64'))
    .map((text) => text.replace(/.{1,64}/g, '$&\n'))
    .map((lines) => `-----BEGIN TRUSTED CERTIFICATE-----\n${lines}-----END TRUSTED CERTIFICATE-----\n`)
    .join('');
}
