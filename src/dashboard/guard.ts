import type { IncomingMessage } from 'node:http';
import { isLoopback } from '../protocol/ip-range.ts';

const CONTENT_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // With no policy allowed, the browser refuses to parse any string as HTML.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
];

/** On every answer. None of CORS is among them, so no other origin can read one. */
export const PROTECTIVE_HEADERS = {
  'content-security-policy': CONTENT_POLICY.join('; '),
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'x-frame-options': 'DENY',
  'referrer-policy': 'no-referrer',
  'cache-control': 'no-store',
};

/** A request that is answered with this status and text. */
export class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Throws unless the request reads, and comes from our own page or from no page at all. */
export function admit({ method, url, headers }: IncomingMessage): void {
  const { host = '', origin, 'sec-fetch-site': site = 'none', 'sec-fetch-dest': destination } = headers;
  // A site that rebinds its name to loopback still sends that name. The port may be a tunnel's.
  const [, bracketed, plain] = /^(?:\[(.+)\]|([^:]+))(?::\d+)?$/.exec(host) ?? [];
  if (!isLoopback(bracketed ?? plain ?? ''))
    throw new HttpError(403, 'Open the dashboard as localhost, or by its loopback address.');
  if (method !== 'GET') throw new HttpError(405, 'The dashboard is read-only.');
  const isOwn =
    ['none', 'same-origin'].includes(String(site)) && [undefined, `http://${host}`].includes(origin);
  // Following a link shows the page to the user, and nothing to the site that links to it.
  const isFollowedLink = /^\/(\w+\/)?(\?|$)/.test(url ?? '') && destination === 'document';
  if (!isOwn && !isFollowedLink) throw new HttpError(403, 'The dashboard answers no other site.');
}
