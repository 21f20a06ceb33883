// An oxlint plugin that holds each folder to its layer. See "Layers" in docs/architecture.md.
import { dirname, relative, resolve } from 'node:path';

/** From the bottom up. A folder may import only itself and those on earlier lines. */
const LAYERS = [
  ['src/formats', 'src/package', 'src/rollout'],
  ['src/logs', 'src/protocol', 'src/telemetry'],
  ['src/lifecycle', 'src/pki', 'src/resources'],
  ['src/command-line', 'src/input', 'src/kube', 'src/stock'],
  ['devices/client'],
  ['devices/system'],
  ['devices/state'],
  ['devices/identity'],
  ['devices/agent'],
  ['devices/simulator'],
  ['src/broker', 'src/kubelet', 'src/fleet'],
  ['src/session'],
  ['src/identity', 'src/sharding'],
  ['src/dialects'],
  ['src/node'],
  ['src/registry'],
  ['src/controllers', 'src/share'],
  ['src/autoscaler', 'src/views'],
  ['src/admin'],
  ['src/dashboard', 'src/doctor', 'src/gateway', 'src/importer'],
  ['src/dev'],
  ['src/cli'],
  ['src/build'],
];

/** All of `src` that may end up in the agent's bundle. */
const FOR_DEVICES = [
  'formats',
  'package',
  'logs',
  'protocol',
  'lifecycle',
  'resources',
  'command-line',
  'stock',
].map((name) => `src/${name}`);
/** Those that play a device, or ship one. The gateway reaches devices only over MQTT. */
const USING_DEVICES = ['share', 'admin', 'cli', 'build'].map((name) => `src/${name}`);

/** The modules that show Motelet's wire format: its generated types, and what takes or gives them. */
const WIRE = [
  '#wire',
  '#descriptor',
  'protos',
  ...[
    'envelope',
    'json-body',
    'json-envelopes',
    'chunk',
    'credit',
    'outbox',
    'reorderer',
    'stream-writer',
    'spec-change',
  ].map((name) => `src/protocol/${name}.ts`),
];
/** The two ends of the wire. src/share plays a device, and enrolment is an exchange from before there is a session. */
const USING_WIRE = ['src/protocol', 'src/dialects', 'devices', 'src/share', 'src/identity/enrolment.ts'];
/** The gateway is given a list of dialects, and one file of it names them. All else sees a DeviceSession. */
const DIALECTS = { contract: 'src/dialects/dialect.ts', wiring: 'src/gateway/dialects.ts' };

const ROOT = resolve(import.meta.dirname, '../..');
const folderOf = (path) => path.split('/').slice(0, 2).join('/');
const layerOf = (folder) => LAYERS.findIndex((layer) => layer.includes(folder));
const isDevice = (folder) => folder.startsWith('devices/');
const isIn = (path, places) => places.some((place) => path === place || path.startsWith(`${place}/`));

function seamViolation(file, target) {
  if (isIn(target, WIRE) && !isIn(file, USING_WIRE))
    return `${target} is the wire format, which stays behind src/session`;
  const users = ['src/dialects', target === DIALECTS.contract ? 'src/gateway' : DIALECTS.wiring];
  if (isIn(target, ['src/dialects']) && !isIn(file, users))
    return `${target} is a dialect's, and stays behind src/session`;
  return undefined;
}

function layerViolation(file, target) {
  const from = folderOf(file);
  const to = folderOf(target);
  if (from === to) return undefined;
  for (const folder of [from, to]) if (layerOf(folder) < 0) return `${folder} has no layer`;
  if (layerOf(to) >= layerOf(from)) return `${to} is not below ${from}`;
  if (isDevice(from) && !isDevice(to) && !FOR_DEVICES.includes(to)) return `${to} is not for devices`;
  if (isDevice(to) && !isDevice(from) && !USING_DEVICES.includes(from)) return `${to} is only for devices`;
  return undefined;
}

/** Why the file may not import the target, if it may not. Each is a path from the repository's root, or an `#alias`. */
export function violation(file, target) {
  return seamViolation(file, target) ?? (target.startsWith('#') ? undefined : layerViolation(file, target));
}

function create(context) {
  function check({ source }) {
    const path = source?.value;
    if (typeof path !== 'string' || !/^[.#]/.test(path)) return;
    const target = path.startsWith('#') ? path : relative(ROOT, resolve(dirname(context.filename), path));
    const why = violation(relative(ROOT, context.filename), target);
    if (why) context.report({ node: source, message: `${why}; see "Layers" in docs/architecture.md` });
  }
  return {
    ImportDeclaration: check,
    ImportExpression: check,
    TSImportType: check,
    ExportNamedDeclaration: check,
    ExportAllDeclaration: check,
  };
}

export default { meta: { name: 'motelet' }, rules: { layers: { create } } };
