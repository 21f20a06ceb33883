import type { IncomingMessage } from 'node:http';

/** The API server answered, and said no. */
export class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** Resolves to undefined where the request was refused with one of the statuses. */
export async function ignoring<T>(statuses: number[], request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (hasStatus(error, ...statuses)) return undefined;
    throw error;
  }
}

export const BAD_REQUEST = 400;
export const FORBIDDEN = 403;
export const NOT_FOUND = 404;
export const CONFLICT = 409;
export const GONE = 410;
export const INVALID = 422;

export function refusal(response: IncomingMessage, body: string): ApiError {
  let message = body.trim().slice(0, 200) || response.statusMessage;
  try {
    message = (JSON.parse(body) as { message?: string }).message ?? message;
  } catch {
    // Not a Status object: a proxy, or the router for an unknown path, answered in plain text.
  }
  return new ApiError(response.statusCode ?? 0, message ?? 'refused');
}
