import { homedir } from 'node:os';
import { join } from 'node:path';

export function defaultStateDirectory(role: 'gateway' | 'agent' | 'share' | 'ui'): string {
  const home = process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state');
  return join(process.getuid?.() === 0 ? '/var/lib' : home, 'motelet', role);
}
