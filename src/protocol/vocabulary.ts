/** What a device may announce in AgentInfo.capabilities. */
export type Capability = 'kill' | 'credit';

/** What a device's owner may allow. */
export const ALLOW_WORDS = [
  'containers',
  'host',
  'exec',
  'port-forward',
  'peripherals',
  'upgrade',
  'host-network',
  'host-path',
  'privileged',
] as const;
export type AllowWord = (typeof ALLOW_WORDS)[number];

export function isAllowWord(word: string): word is AllowWord {
  return (ALLOW_WORDS as readonly string[]).includes(word);
}

export function notAllowed(what: string, word: AllowWord): string {
  return `the device does not allow ${what}: its owner must add "${word}" to the agent's --allow`;
}

export const DEFAULT_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** The exit code of a program that could not be started. */
export const START_ERROR_CODE = 128;

export function defaultTopicNamespace(device: string): string {
  return `motelet/${device}`;
}
