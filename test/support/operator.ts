import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import * as assert from 'uvu/assert';
import { startChild } from '../../src/dev/child.ts';
import type { startCluster } from './fleet.ts';
import { BIN, run } from './motelet.ts';
import { scratchDirectory } from './scratch.ts';
import type { Context } from './suite.ts';
import { inTerminal } from './terminal.ts';
import { until } from './until.ts';

export type Operator = ReturnType<typeof operatorOf>;

/** An administrator's shell, with motelet and kubectl, in a directory that has the checkout's deploy/. */
export function operatorOf({
  plane,
  binaries,
}: Pick<Awaited<ReturnType<typeof startCluster>>, 'plane' | 'binaries'>) {
  const home = scratchDirectory();
  mkdirSync(join(home, 'bin'));
  writeFileSync(join(home, 'bin/motelet'), `#!/bin/sh\nexec "${process.execPath}" "${BIN}" "$@"\n`, {
    mode: 0o755,
  });
  symlinkSync(binaries.kubectl, join(home, 'bin/kubectl'));
  symlinkSync(resolve('deploy'), join(home, 'deploy'));
  const env = {
    KUBECONFIG: plane.kubeconfig,
    HOME: home,
    XDG_CONFIG_HOME: `${home}/.config`,
    PATH: `${home}/bin:${process.env.PATH}`,
  };
  const atHome = (script: string) => ['-eo', 'pipefail', '-c', `cd\n${script}`];
  return {
    home,
    /** Resolves to the script's output, and rejects unless every command succeeds. */
    shell: async (script: string) => {
      const { code, stdout, stderr } = await run('bash', atHome(script), { env });
      assert.is(code, 0, script + stdout + stderr);
      return stdout;
    },
    /** One command that goes on until the test ends. */
    start: ({ defer }: Context, line: string) => {
      const logFile = join(scratchDirectory(), 'output');
      const child = startChild({
        name: 'operator',
        command: 'bash',
        args: atHome(`exec ${line}`),
        env,
        logFile,
      });
      defer(() => child.stop());
      const output = () => readFileSync(logFile, 'utf8');
      const prints = (pattern: RegExp) =>
        until(
          `${line} to print ${pattern}`,
          () => pattern.exec(output()) ?? Promise.reject(new Error(output())),
        );
      return { ...child, output, prints };
    },
    inTerminal: (context: Context, line: string) => inTerminal(context, ['bash', ...atHome(line)], env),
  };
}
