import * as assert from 'uvu/assert';
import { hasStaleOverrides, specPatch, withOverrides } from '../../src/kube/overrides.ts';
import { suite } from '../support/suite.ts';

const test = suite('overrides');

function applied(spec: object, annotations: object = {}): any {
  const last = { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify({ spec }) };
  return { metadata: { resourceVersion: '7', annotations: { ...last, ...annotations } }, spec };
}

test("the autoscaler's size and a share's consent hold until the manifest changes that field", () => {
  for (const [first, change, second] of [
    [{ replicas: 2 }, { replicas: 5 }, { replicas: 3 }],
    [[], ['guests'], ['other']].map((allowedNamespaces) => ({ pod: { allowedNamespaces } })),
  ] as object[][]) {
    const { spec, metadata } = specPatch(applied(first!), change!);
    assert.equal(spec, {});
    const same = withOverrides(withOverrides(applied(first!, metadata.annotations)));
    assert.equal([same.spec, hasStaleOverrides(same)], [change, false]);
    assert.equal(specPatch(same, first!).metadata.annotations, { 'motelet.dev/overrides': null });
    const changed = withOverrides(applied(second!, metadata.annotations));
    assert.equal([changed.spec, hasStaleOverrides(changed)], [second, true]);
  }
});

test('a field that no manifest sets is written', () => {
  assert.equal(specPatch(applied({ maxSize: 9 }), { replicas: 5, maxSize: 3 }).spec, { replicas: 5 });
});

test('an annotation sets no other field, and no value of the wrong kind', () => {
  const spec = { replicas: 2, disabled: true, retry: 0 };
  for (const fields of [
    { disabled: { applied: true, value: false } },
    { replicas: { applied: 2, value: -1 } },
    { retry: { applied: 'x', value: 1 } },
    { 'install.attempt': { applied: 1, value: 2 } },
    'text',
  ]) {
    const annotations = { 'motelet.dev/overrides': JSON.stringify({ version: 1, fields }) };
    assert.equal(withOverrides(applied({ ...spec }, annotations)).spec, spec);
  }
});

test.run();
