import { createSigningRequest, type KeyPair, type Subject } from '../../pki/certificates.ts';
import { messageOf, type Logger } from '../../telemetry/logger.ts';
import type { ClusterApi } from '../backend.ts';
import type { Limits } from '../limits.ts';
import { pause, retryDelay } from '../waiting.ts';
import { unlessAborted } from '../../protocol/unless-aborted.ts';

const REQUESTS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';

interface SigningRequest {
  metadata: { name: string };
  status?: {
    certificate?: string;
    conditions?: { type: string; status: string; reason?: string; message?: string }[];
  };
}

export interface CsrContext {
  api: ClusterApi;
  log: Logger;
  limits: Limits;
  subject: Subject;
  approve: boolean;
}

/** The cluster has decided against the request; asking again at once would be a nuisance. */
export class CertificateRefused extends Error {}

/** Makes one CertificateSigningRequest and follows it to its end, however long that takes. */
export async function requestCertificate(context: CsrContext, signal: AbortSignal): Promise<KeyPair> {
  const { api, log, limits } = context;
  const { request, key } = await createSigningRequest(context.subject);
  let latest = await unlessAborted(api.create<SigningRequest>(REQUESTS, manifest(request)), signal);
  const { name } = latest.metadata;
  let leftToOperator = false;
  for (let attempt = 0; ; attempt++) {
    const cert = issuedCertificate(latest);
    if (cert) return { cert, key };
    try {
      const undecided = !leftToOperator && !condition(latest, 'Approved');
      if (undecided && !(context.approve && (await unlessAborted(approve(api, latest), signal)))) {
        leftToOperator = true;
        log.warn({ run: `kubectl certificate approve ${name}` }, 'the kubelet certificate awaits approval');
      }
      await pause(retryDelay(attempt, limits), signal);
      signal.throwIfAborted();
      latest = await unlessAborted(api.get<SigningRequest>(`${REQUESTS}/${name}`), signal);
    } catch (error) {
      // An operator may be about to approve this very name, so it is kept unless it is gone or unreadable.
      if (signal.aborted || hasStatus(error, 403) || hasStatus(error, 404)) throw error;
      log.debug({ name, error: messageOf(error) }, 'cannot follow the signing request');
      await pause(retryDelay(attempt, limits), signal);
    }
  }
}

function manifest(request: string): object {
  return {
    apiVersion: 'certificates.k8s.io/v1',
    kind: 'CertificateSigningRequest',
    metadata: { generateName: 'motelet-kubelet-' },
    spec: {
      request: Buffer.from(request).toString('base64'),
      signerName: 'kubernetes.io/kubelet-serving',
      usages: ['digital signature', 'server auth'],
    },
  };
}

function issuedCertificate(request: SigningRequest): string | undefined {
  const refusal = condition(request, 'Denied') ?? condition(request, 'Failed');
  if (refusal) throw new CertificateRefused(`${request.metadata.name}: ${refusal}`);
  return request.status?.certificate && Buffer.from(request.status.certificate, 'base64').toString();
}

/** The condition in words, if it holds. */
function condition(request: SigningRequest, type: string): string | undefined {
  const found = request.status?.conditions?.find((each) => each.type === type && each.status === 'True');
  return found && `${type} (${found.message ?? found.reason ?? 'no reason given'})`;
}

/** False if we lack the permission. */
async function approve(api: ClusterApi, request: SigningRequest): Promise<boolean> {
  const conditions = [
    { type: 'Approved', status: 'True', reason: 'MoteletGateway', message: 'Approved by its requester.' },
  ];
  try {
    await api.replace(`${REQUESTS}/${request.metadata.name}/approval`, {
      ...request,
      status: { conditions },
    });
  } catch (error) {
    if (hasStatus(error, 403)) return false;
    // After a conflict, the next reading shows what changed.
    if (!hasStatus(error, 409)) throw error;
  }
  return true;
}

function hasStatus(error: unknown, status: number): boolean {
  return error instanceof Error && 'status' in error && error.status === status;
}
