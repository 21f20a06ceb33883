export interface Finding {
  /** `unknown`: the check could not be made, and the message says why. */
  status: 'ok' | 'warning' | 'failure' | 'unknown';
  message: string;
  /** What to do, in words. */
  fix?: string;
  /** Lines for a shell that do it. */
  commands?: string[];
}

export type Remedy = Pick<Finding, 'commands'> & { fix: string };

export const ok = (message: string): Finding => ({ status: 'ok', message });
export const unknown = (message: string): Finding => ({ status: 'unknown', message });
export const warning = (message: string, remedy: Remedy): Finding => ({
  status: 'warning',
  message,
  ...remedy,
});
export const failure = (message: string, remedy: Remedy): Finding => ({
  status: 'failure',
  message,
  ...remedy,
});
