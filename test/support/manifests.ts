import * as assert from 'uvu/assert';
import { API_VERSION } from '../../src/resources/names.ts';
import type { Fleet } from './fleet.ts';

/** The two ways to apply, as kubectl's flags. */
export const APPLIES = { client: [] as string[], server: ['--server-side', '--field-manager=git'] };

/** `key` is a name, or `<namespace>/<name>`. */
export function manifest(kind: string, key: string, spec: object = {}, metadata: object = {}) {
  const [name, namespace = 'default'] = key.split('/').reverse();
  return { apiVersion: API_VERSION, kind, metadata: { name, namespace, ...metadata }, spec };
}

/** The real kubectl, with manifests on its standard input. */
export function gitOf(fleet: Pick<Fleet, 'kubectl'>) {
  async function kubectl(args: string[], manifests: object[], env?: Record<string, string>) {
    const input = manifests.map((each) => JSON.stringify(each)).join('\n');
    const options = { input, ...(env && { env: { PATH: process.env.PATH, ...env } }) };
    const { code, stdout, stderr } = await fleet.kubectl([...args, '-f', '-'], options);
    assert.is(code, 0, `kubectl ${args.join(' ')}\n${stdout}${stderr}`);
    return stdout;
  }
  return {
    kubectl,
    apply: (flags: string[], ...manifests: object[]) => kubectl(['apply', ...flags], manifests),
    /** The diff is empty, and an apply meets no conflict and changes nothing. */
    async assertInSync(flags: string[], ...manifests: object[]) {
      assert.is(await kubectl(['diff', ...flags], manifests), '');
      const lines = (await kubectl(['apply', ...flags], manifests)).trim().split('\n');
      for (const line of lines) assert.match(line, / (unchanged|serverside-applied)$/);
    },
  };
}
