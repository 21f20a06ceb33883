import { createHmac, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';

const COOKIE = 'motelet-ui';
/** The longest that browsers keep one. Each visit renews it. */
const COOKIE_SECONDS = 400 * 86_400;

function isSame(given: string, wanted: string): boolean {
  const bytes = Buffer.from(given);
  return bytes.length === wanted.length && timingSafeEqual(bytes, Buffer.from(wanted));
}

/**
 * A browser sends a host's cookies to all of its ports, where other users may listen. So the page lives under
 * a path that they cannot guess, and the cookie is for that path alone.
 */
export class Login {
  readonly secret: string;
  /** With a slash at each end. */
  readonly path: string;

  /** The same for the same key and port, so bookmarks outlast a restart. */
  constructor(key: Buffer, port: number) {
    const derive = (purpose: string): string =>
      createHmac('sha256', key).update(`${purpose} ${port}`).digest('hex');
    this.secret = derive('secret').slice(0, 32);
    this.path = `/${derive('path').slice(0, 24)}/`;
  }

  get cookie(): string {
    return `${COOKIE}=${this.secret}; Path=${this.path}; Max-Age=${COOKIE_SECONDS}; HttpOnly; SameSite=Lax`;
  }

  isPrintedAddress({ pathname, searchParams }: URL): boolean {
    return pathname === '/' && isSame(searchParams.get('secret') ?? '', this.secret);
  }

  /** Any of the cookies will do, since a page on another port can add one of the same name. */
  admits({ headers }: IncomingMessage, { pathname }: URL): boolean {
    return (
      isSame(pathname.slice(0, this.path.length), this.path) &&
      (headers.cookie ?? '').split(';').some((pair) => isSame(pair.trim(), `${COOKIE}=${this.secret}`))
    );
  }
}
