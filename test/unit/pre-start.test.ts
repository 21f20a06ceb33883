import * as assert from 'uvu/assert';
import { checkStart } from '../../src/controllers/pods/pre-start.ts';
import { execOf } from '../../src/controllers/pods/streams/request-errors.ts';
import { HOST_IMAGE } from '../../src/resources/names.ts';
import { suite } from '../support/suite.ts';
import { edgeDeviceDefinition } from '../../src/resources/edge-device.ts';

const test = suite('a session that lacks a facet');

const pod: any = {
  metadata: { uid: 'uid' },
  spec: { containers: [{ name: 'main', image: HOST_IMAGE, command: ['true'] }] },
  status: {},
};

function check(session: object) {
  const device = {
    metadata: { namespace: 'a', name: 'b', uid: 'device' },
    spec: edgeDeviceDefinition.spec.parse({}),
  };
  const virtual: any = {
    device,
    status: {},
    isPresent: true,
    conditions: new Map(),
    realNodes: { hasZoneKey: () => false },
    session,
  };
  const circumstances: any = { running: () => [], claim() {} };
  return checkStart(pod, virtual, circumstances);
}

test('blocks a pod, with the reason, unless it has pods or jobs', () => {
  assert.equal(check({}), {
    blocked: { reason: 'UnsupportedImage', message: 'this device runs no pods' },
    finished: false,
  });
  assert.equal([check({ jobs: {} }), check({ pods: {} })], [undefined, undefined]);
});

test('gives kubectl a plain error without exec', () => {
  assert.throws(
    () => execOf({} as any),
    (error: any) => error.kind === 'invalid',
  );
});

test.run();
