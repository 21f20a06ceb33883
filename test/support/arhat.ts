import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startChild } from '../../src/dev/child.ts';
import type { Login } from './fleet.ts';
import { scratchDirectory } from './scratch.ts';
import type { Context } from './suite.ts';

/** The path of an arhat binary. Without it, the tests that need the real one are skipped. */
export const ARHAT = process.env.MOTELET_TEST_ARHAT;

export function startArhat({ defer }: Context, login: Login, { extensions = false } = {}) {
  const directory = scratchDirectory();
  const mqtt = {
    endpoint: new URL(login.url).host,
    clientID: login.name,
    username: login.username,
    password: login.password,
    topicNamespaceFrom: { text: login.topicNamespace },
  };
  const config = {
    arhat: {
      log: [{ level: 'verbose', format: 'console', file: join(directory, 'own.log'), kubeLog: true }],
      host: { allowExec: true, allowAttach: true, allowLog: true, allowPortForward: true },
    },
    connectivity: {
      dialTimeout: '10s',
      initialBackoff: '200ms',
      maxBackoff: '1s',
      backoffFactor: 1.5,
      methods: [{ name: 'mqtt', priority: 1, config: mqtt }],
    },
    extension: { enabled: extensions, endpoints: [{ listen: `unix://${directory}/extensions.sock` }] },
  };
  writeFileSync(join(directory, 'config.yaml'), JSON.stringify(config));
  const args = ['-c', join(directory, 'config.yaml')];
  const child = startChild({ name: 'arhat', command: ARHAT!, args, logFile: join(directory, 'output.log') });
  defer(() => child.stop(0));
  return child;
}
