import * as assert from 'uvu/assert';
import { motelet, type RunOptions } from './motelet.ts';

/** The command must fail with a single line, which gives this advice. */
export async function failsWith(advice: RegExp, args: string[], options?: RunOptions) {
  const { code, stderr } = await motelet(args, options);
  const said = `motelet ${args.join(' ')} exited with ${code} and said: ${stderr}`;
  assert.ok(code === 1 && /^motelet: \P{Cc}+\n$/u.test(stderr) && advice.test(stderr), said);
}
