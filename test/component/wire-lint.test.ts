import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import * as assert from 'uvu/assert';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';

const test = suite('the linter');

const REFUSED = {
  'src/controllers/pods/value.ts': "export { CmdKind } from '../../protocol/envelope.ts';",
  'src/controllers/type.ts':
    "import type { wire } from '../protocol/envelope.ts';\nexport type A = wire.Cmd;",
  'src/controllers/inline.ts': "export type A = import('../protocol/envelope.ts').Envelope;",
  'src/controllers/late.ts': "await import('../dialects/motelet/protobuf.ts');",
  'src/node/alias.ts': "export * from '#wire';",
  'src/registry/contract.ts': "export type { Dialect } from '../dialects/dialect.ts';",
  'src/session/json.ts': "export * from '../protocol/json-envelopes.ts';",
  'src/broker/generated.ts': "export * from '../../protos/generated/wire.js';",
  'src/gateway/wire.ts': "export * from '../protocol/envelope.ts';",
  'src/gateway/one-dialect.ts': "export * from '../dialects/motelet/protobuf.ts';",
};
const ALLOWED = {
  'src/controllers/contract.ts': "export * from '../session/device-session.ts';",
  'src/controllers/words.ts': "export * from '../protocol/vocabulary.ts';",
  'src/dialects/other/wire.ts': "export * from '#wire';",
  'src/gateway/dialects.ts': "export * from '../dialects/motelet/protobuf.ts';",
  'src/gateway/contract.ts': "export * from '../dialects/dialect.ts';",
  'src/share/wire.ts': "export * from '../protocol/envelope.ts';",
  'devices/agent/wire.ts': "export * from '../../src/protocol/envelope.ts';",
};

test('wire types and dialects are refused above the dialects, however they are imported', () => {
  const root = scratchDirectory();
  for (const file of ['.oxlintrc.json', 'test/lint']) cpSync(file, join(root, file), { recursive: true });
  const files = { ...REFUSED, ...ALLOWED, 'package.json': '{"type": "module"}' };
  for (const [file, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), text);
  }
  const { stdout } = spawnSync(resolve('node_modules/.bin/oxlint'), ['--format=json', 'src', 'devices'], {
    cwd: root,
    encoding: 'utf8',
  });
  const findings = JSON.parse(stdout).diagnostics.map(({ filename, message }: any) => [
    filename,
    message.includes('stays behind src/session'),
  ]);
  assert.equal(
    Object.fromEntries(findings),
    Object.fromEntries(Object.keys(REFUSED).map((file) => [file, true])),
  );
});

test.run();
