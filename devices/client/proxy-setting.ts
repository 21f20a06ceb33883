// Follows curl's rules. proxy-from-env knows no ranges or parent domains in NO_PROXY, and takes a bare proxy for https.
import { hostOf } from '../../src/formats/url-host.ts';
import { overlap } from '../../src/protocol/ip-range.ts';

/** Takes one without a scheme too, as curl does. Throws an error that does not quote it: it may hold a password. */
export function parseProxy(text: string, source: string): URL {
  try {
    const url = new URL(text.includes('://') ? text : `http://${text}`);
    [url.username, url.password].forEach(decodeURIComponent);
    if (/^https?:$/.test(url.protocol)) return url;
  } catch {
    // It gets the same advice.
  }
  throw new Error(`${source} must be the URL of an HTTP proxy, such as http://proxy.example:3128`);
}

function isExempt(host: string, noProxy: string): boolean {
  const entries = ['localhost', '127.0.0.0/8', '::1', ...noProxy.toLowerCase().split(/[\s,]+/)];
  return entries.some((entry) => {
    const domain = entry.replace(/^\*?\./, '').replace(/^([^:]+):\d+$/, '$1');
    return entry === '*' || overlap(entry, host) || (domain !== '' && `.${host}`.endsWith(`.${domain}`));
  });
}

/** The proxy that the usual variables choose for the URL, if any. */
export function proxyFromEnvironment(url: string, env = process.env): URL | undefined {
  const setting = env.https_proxy || env.HTTPS_PROXY;
  const target = new URL(url);
  const isDirect =
    !/^(mqtts|wss):$/.test(target.protocol) ||
    isExempt(hostOf(target).toLowerCase(), env.no_proxy ?? env.NO_PROXY ?? '');
  return setting && !isDirect ? parseProxy(setting, 'HTTPS_PROXY') : undefined;
}
