// Files that hold one value, as in sysfs. A shell reads and writes them: a read can hang in the kernel, and
// one of Node's own could not be cancelled. It would keep a thread of the pool, and the agent from exiting.
import { randomUUID } from 'node:crypto';
import { statSync } from 'node:fs';
import {
  BadRequest,
  Refused,
  type BeforeSend,
  type Connection,
  type Connector,
  type DriverContext,
  type Params,
} from '../driver-kit/driver.ts';
import { startLineProcess } from '../driver-kit/line-process.ts';
import { quoted, refuseUnknown } from '../driver-kit/params.ts';
import { driverTimeoutFor } from '../driver-kit/timeout.ts';
import { SCALING_PARAMS, textScalingFrom } from '../driver-kit/scaling.ts';

const PARAMS = ['file', 'type', ...SCALING_PARAMS];
/** A page, which is the most that sysfs gives. */
const MAX_BYTES = 4096;

/** Takes three lines a request, as data. Unlike printf, cat says why the kernel refused a value. */
const SCRIPT = `
while read -r op && IFS= read -r file && IFS= read -r value; do
  if [ ! -f "$file" ]; then echo 'it has gone'; false
  elif [ "$op" = read ]; then head -c ${MAX_BYTES + 1} <"$file"
  else printf '%s\\n' "$value" | cat >"$file"
  fi 2>&1
  printf '%s%s\\n' "$0" "$?"
done`;

export async function openFile(
  { target, params }: Connector,
  { access, timeoutMs }: DriverContext,
): Promise<Connection> {
  refuseUnknown(params, []);
  const isDirectory = statSync(access.path(target)).isDirectory();
  if (!isDirectory) regularFile(target);
  const mark = randomUUID();
  const shell = startLineProcess('the reader of files', ['/bin/sh', '-c', SCRIPT, mark]);

  // At every use, since links change when a device is plugged in again.
  function regularFile(path: string): string {
    const real = access.path(path);
    if (!statSync(real).isFile() || real.includes('\n')) throw new Error(`${path} is not a regular file`);
    return real;
  }

  function locate({ file }: Params): { path: string; real: string } {
    if (isDirectory && !file) throw new BadRequest(`param file is required, since ${target} is a directory`);
    if (!isDirectory && file !== undefined)
      throw new BadRequest(`param file is for a directory, and ${target} is not one`);
    const path = isDirectory ? `${target}/${file}` : target;
    access.path(target);
    try {
      return { path, real: regularFile(path) };
    } catch (cause) {
      throw new BadRequest((cause as Error).message, { cause });
    }
  }

  async function ask(
    op: 'read' | 'write',
    params: Params,
    value: string,
    beforeSend?: BeforeSend,
  ): Promise<string> {
    const { path, real } = locate(params);
    const answer = await shell.ask({
      line: [op, real, value].join('\n'),
      ms: driverTimeoutFor(timeoutMs),
      remote: path,
      beforeSend,
      isComplete: (output) => output.includes(mark) && output.endsWith('\n'),
    });
    const [text = '', status] = answer.split(mark);
    if (Number(status) !== 0) throw new Refused(`cannot ${op} ${path}: ${text.trim().split(': ').at(-1)}`);
    if (Buffer.byteLength(text) > MAX_BYTES) throw new BadRequest(`${path} holds over ${MAX_BYTES} bytes`);
    // The device tree ends its strings with a NUL.
    return text.replace(/\0$/, '').trim();
  }

  return {
    async check() {
      shell.ended.throwIfAborted();
      access.path(target);
    },
    async read(params, beforeSend) {
      refuseUnknown(params, PARAMS);
      const scaling = textScalingFrom(params);
      const text = await ask('read', params, '', beforeSend);
      return scaling ? scaling.valueOf(text) : text;
    },
    async write(params, value, beforeSend) {
      refuseUnknown(params, PARAMS);
      const scaling = textScalingFrom(params);
      // sysfs takes whole numbers of small units.
      const text = scaling
        ? String(scaling.isPlain ? scaling.valueOf(value) : scaling.wholeRawOf(value))
        : value;
      if (/\p{Cc}/u.test(text) || Buffer.byteLength(text) >= MAX_BYTES)
        throw new BadRequest(`${quoted(value)} is not one line of under ${MAX_BYTES} bytes`);
      await ask('write', params, text, beforeSend);
    },
    close: () => void shell.end('was closed'),
  };
}
