import { messageOf } from '../telemetry/logger.ts';
import { RequestError } from './backend.ts';
import type { Call } from './call.ts';

/** A refusal by the server itself, where the status is the point. */
export class HttpError extends Error {
  readonly status: 401 | 403 | 404 | 405;

  constructor(status: HttpError['status'], message: string) {
    super(message);
    this.status = status;
  }
}

export interface ErrorResponse {
  status: number;
  headers: Record<string, string | number>;
  body: string;
}

type Statuses = Record<RequestError['kind'], number>;

const STATUSES: Statuses = {
  invalid: 400,
  forbidden: 403,
  'not-found': 404,
  'too-many': 429,
  unavailable: 503,
};
/** For logs, the API server replaces the body of a 404, 429 or 503 with a stock phrase. */
const LOG_STATUSES: Statuses = { ...STATUSES, 'not-found': 400, 'too-many': 500, unavailable: 500 };
const FAULTS: Record<number, string> = {
  401: 'kubelet-unauthenticated',
  403: 'kubelet-forbidden',
};

/** The one place where an error becomes a status, and is counted or logged. */
export function errorResponseFor(error: unknown, call: Call, isLogRequest: boolean): ErrorResponse {
  const status = statusOf(error, isLogRequest ? LOG_STATUSES : STATUSES);
  const body = explain(error, call);
  if (status < 500) call.fault(FAULTS[status] ?? 'kubelet-request', body);
  const headers = {
    'content-type': 'text/plain; charset=utf-8',
    'content-length': Buffer.byteLength(body),
    'x-content-type-options': 'nosniff',
    ...(status === 401 && { 'www-authenticate': 'Bearer' }),
  };
  return { status, headers, body };
}

/** What the caller is told. An error that nobody meant for a caller is also logged. */
export function explain(error: unknown, call: Call): string {
  const expected = error instanceof RequestError || error instanceof HttpError || call.signal.aborted;
  if (!expected) call.log.warn({ error: messageOf(error) }, 'kubelet request failed');
  return messageOf(error);
}

function statusOf(error: unknown, statuses: Statuses): number {
  if (error instanceof HttpError) return error.status;
  return error instanceof RequestError ? statuses[error.kind] : 500;
}

/**
 * The same refusal for an upgrade. client-go reads that body as a Status in YAML, and shows nothing
 * of plain text that happens to parse, as any with a colon does.
 */
export function asStatus({ status, headers, body: message }: ErrorResponse): ErrorResponse {
  const body = JSON.stringify({ kind: 'Status', apiVersion: 'v1', status: 'Failure', code: status, message });
  return {
    status,
    body,
    headers: { ...headers, 'content-type': 'application/json', 'content-length': Buffer.byteLength(body) },
  };
}
