import { GROUP } from '../resources/names.ts';
import { deviceOf } from './aranya-device.ts';
import { lossesIn } from './aranya-losses.ts';
import { peripheralsOf } from './aranya-peripherals.ts';
import { aranyaDevice, type Manifest } from './aranya-schema.ts';
import type { Entry } from './entry.ts';
import type { Findings } from '../input/findings.ts';
import { fieldName, isFields, readFields } from '../input/typed-fields.ts';
import { yamlDocuments, type YamlDocument } from '../input/yaml-documents.ts';

const ARANYA_VERSION = 'aranya.arhat.dev/v1alpha1';

/** The objects in a document: itself, or the items of a List or an array. */
function objectsIn(document: YamlDocument): YamlDocument[] {
  const { content } = document;
  const isList = isFields(content) && typeof content.kind === 'string' && content.kind.endsWith('List');
  const items: unknown = isList ? content.items : content;
  if (!Array.isArray(items)) return [document];
  return items.flatMap((item: unknown, at) =>
    objectsIn({
      content: item,
      lineOf: (path) => document.lineOf([...(isList ? ['items'] : []), at, ...path]),
    }),
  );
}

function isAranyaDevice(object: YamlDocument, findings: Findings): boolean {
  const { apiVersion, kind } = isFields(object.content) ? object.content : {};
  const line = object.lineOf([]);
  if (kind === 'EdgeDevice' && apiVersion === ARANYA_VERSION) return true;
  if (typeof kind !== 'string' || typeof apiVersion !== 'string')
    findings.refuse(line, 'expected a manifest, with apiVersion and kind');
  else if (apiVersion.startsWith(`${GROUP}/`))
    findings.refuse(line, `this ${kind} is Motelet's already; give it to kubectl apply`);
  else if (kind === 'EdgeDevice' || apiVersion === ARANYA_VERSION)
    findings.refuse(line, `expected an EdgeDevice of ${ARANYA_VERSION}, not "${kind}" of "${apiVersion}"`);
  else findings.leaveOut(line, kind, 'only EdgeDevices are imported');
  return false;
}

function entriesOf(object: YamlDocument, namespace: string, findings: Findings): Entry[] {
  const lost = new Set<string>();
  const device = readFields(aranyaDevice, object, findings, (unknown) => {
    for (const { path, reason } of lossesIn(unknown.path, unknown.value)) {
      findings.leaveOut(object.lineOf(path), fieldName(path), reason);
      lost.add(fieldName(unknown.path));
    }
  });
  if (!device) return [];
  const manifest: Manifest = {
    device,
    namespace: device.metadata.namespace ?? namespace,
    lineOf: (path) => object.lineOf(path),
    hasLost: (path) => lost.has(fieldName(path)),
    refuse: (path, cause) => findings.refuse(object.lineOf(path), `${fieldName(path)} ${cause}`),
    leaveOut: (path, reason) => findings.leaveOut(object.lineOf(path), fieldName(path), reason),
    warn: (path, reason) => findings.warn(object.lineOf(path), fieldName(path), reason),
  };
  return [deviceOf(manifest), ...peripheralsOf(manifest)];
}

/** Our EdgeDevices and Peripherals for aranya's EdgeDevices. */
export function readAranyaManifests(text: string, namespace: string, findings: Findings): Entry[] {
  return yamlDocuments(text, findings)
    .flatMap(objectsIn)
    .filter((object) => isAranyaDevice(object, findings))
    .flatMap((object) => entriesOf(object, namespace, findings));
}
