// What the drivers' tests share.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { accessFor, type PeripheralRules } from '../../devices/agent/peripherals/access.ts';
import { BadRequest, type Params } from '../../devices/agent/peripherals/driver-kit/driver.ts';
import { openPeripheral } from '../../devices/agent/peripherals/drivers.ts';
import { scratchDirectory } from '../support/scratch.ts';
import type { Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

export const NOTHING: PeripheralRules = {
  drivers: undefined,
  paths: [],
  hosts: [],
  programs: {},
  discover: [],
};

export interface Options extends Partial<PeripheralRules> {
  params?: Params;
  timeoutMs?: number;
}

/** Unless the options say otherwise, the owner allows the target's path and loopback. */
export async function open({ defer }: Context, method: string, target: string, options: Options = {}) {
  const { params = {}, timeoutMs = 20_000 } = options;
  const rules = {
    ...NOTHING,
    paths: target.startsWith('/') ? [target] : [],
    hosts: ['127.0.0.1'],
    ...options,
  };
  const access = accessFor(rules, () => false);
  const connection = await openPeripheral({ method, target, params }, { access, timeoutMs }, rules.drivers);
  defer(() => connection.close());
  return connection;
}

function failing(isBadRequest: boolean) {
  return (call: Promise<unknown>, message: RegExp) =>
    assert.rejects(call, (error: Error) => {
      assert.match(error.message, message);
      assert.equal(
        error instanceof BadRequest,
        isBadRequest,
        `whether this is a BadRequest: ${error.message}`,
      );
      return true;
    });
}

export const isBad = failing(true);
export const isBroken = failing(false);

/** A pseudo-terminal. Its other end is a second one at `far`, or else socat's stdin and stdout. */
export async function pseudoTerminal(
  { defer }: Context,
  { pair = false, directory = scratchDirectory() } = {},
) {
  const path = join(directory, 'tty');
  const far = join(directory, 'far');
  const socat = spawn('socat', [
    `pty,raw,echo=0,link=${path}`,
    pair ? `pty,raw,echo=0,link=${far}` : 'stdio',
  ]);
  const closed = once(socat, 'close');
  const unplug = async () => {
    socat.kill();
    await closed;
  };
  defer(unplug);
  socat.stdin.on('error', () => {});
  await until('socat has made its terminals', () => existsSync(path) && (!pair || existsSync(far)));
  return {
    path,
    far,
    directory,
    unplug,
    heard: socat.stdout,
    say: (data: string | Buffer) => void socat.stdin.write(data),
  };
}
