import { randomBytes } from 'node:crypto';

/**
 * The keys at which an engine ends a stream, in place of Ctrl-P Ctrl-Q. Only Podman's attach can do without any,
 * so these are ones that no input has. An engine holds the first back until it has seen the next byte, which is
 * why that is a key that hardly any program waits for.
 */
export const UNTYPED_KEYS = ['ctrl-^', 'ctrl-_', ...randomBytes(16).toString('hex').split('')].join();
