// An oxlint plugin that holds each folder to its layer. See "Layers" in docs/architecture.md.
import { dirname, relative, resolve } from 'node:path';

/** From the bottom up. A folder may import only itself and those on earlier lines. */
const LAYERS = [
  ['src/formats', 'src/package', 'src/rollout'],
  ['src/logs', 'src/protocol', 'src/telemetry'],
  ['src/lifecycle', 'src/pki', 'src/resources'],
  ['src/command-line', 'src/input', 'src/kube'],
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
const FOR_DEVICES = ['formats', 'package', 'logs', 'protocol', 'lifecycle', 'resources', 'command-line'].map(
  (name) => `src/${name}`,
);
/** Those that play a device, or ship one. The gateway reaches devices only over MQTT. */
const USING_DEVICES = ['share', 'admin', 'cli', 'build'].map((name) => `src/${name}`);

const ROOT = resolve(import.meta.dirname, '../..');
const folderOf = (path) => path.split('/').slice(0, 2).join('/');
const layerOf = (folder) => LAYERS.findIndex((layer) => layer.includes(folder));
const isDevice = (folder) => folder.startsWith('devices/');

/** Why the file may not import the target, if it may not. Both are paths from the repository's root. */
export function violation(file, target) {
  const from = folderOf(file);
  const to = folderOf(target);
  if (from === to) return undefined;
  for (const folder of [from, to]) if (layerOf(folder) < 0) return `${folder} has no layer`;
  if (layerOf(to) >= layerOf(from)) return `${to} is not below ${from}`;
  if (isDevice(from) && !isDevice(to) && !FOR_DEVICES.includes(to)) return `${to} is not for devices`;
  if (isDevice(to) && !isDevice(from) && !USING_DEVICES.includes(from)) return `${to} is only for devices`;
  return undefined;
}

function create(context) {
  function check({ source }) {
    if (typeof source?.value !== 'string' || !source.value.startsWith('.')) return;
    const target = resolve(dirname(context.filename), source.value);
    const why = violation(relative(ROOT, context.filename), relative(ROOT, target));
    if (why) context.report({ node: source, message: `${why}; see "Layers" in docs/architecture.md` });
  }
  return {
    ImportDeclaration: check,
    ImportExpression: check,
    ExportNamedDeclaration: check,
    ExportAllDeclaration: check,
  };
}

export default { meta: { name: 'motelet' }, rules: { layers: { create } } };
