import { parseAllDocuments } from 'yaml';
import { isSame } from '../kube/difference.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import { pathOf } from '../kube/paths.ts';
import { crdManifest } from '../resources/crds.ts';
import { someOf } from '../views/columns.ts';
import { clusterLine } from '../command-line/shell-line.ts';
import type { Check } from './check-context.ts';
import { failure, ok, warning, type Finding, type Remedy } from './finding.ts';

interface Schema {
  properties?: Record<string, Schema>;
  items?: Schema;
  enum?: unknown[];
}

export interface Crd {
  metadata: { name: string };
  spec: { versions: { name: string; subresources?: object; schema?: { openAPIV3Schema?: Schema } }[] };
}

export function releasedCrds(): Crd[] {
  return parseAllDocuments(crdManifest(), { version: '1.1' }).map((document) => document.toJS() as Crd);
}

function fieldsOf({ properties = {}, items, enum: choices = [] }: Schema, path: string): string[] {
  return [
    ...choices.map((choice) => `${path}=${String(choice)}`),
    ...(items ? fieldsOf(items, path) : []),
    ...Object.entries(properties).flatMap(([name, schema]) => {
      const field = path ? `${path}.${name}` : name;
      return [field, ...fieldsOf(schema, field)];
    }),
  ];
}

/** CRDs carry no release number, so their age is told from what they can hold. */
function featuresOf({ spec }: Crd): string[] {
  return spec.versions.flatMap(({ name, subresources = {}, schema }) => [
    name,
    ...Object.keys(subresources).map((subresource) => `/${subresource}`),
    ...fieldsOf(schema?.openAPIV3Schema ?? {}, ''),
  ]);
}

/** The API server does not store some of them. */
function withoutEmptyLists(versions: object): unknown {
  return JSON.parse(JSON.stringify(versions), (_, value: unknown) =>
    Array.isArray(value) && value.length === 0 ? undefined : value,
  );
}

/** Undefined if the installed one is this release's. */
export function compareCrd(released: Crd, installed: Crd, install: Remedy): Finding | undefined {
  const { name } = released.metadata;
  const wanted = featuresOf(released);
  const present = featuresOf(installed);
  const lacking = wanted.filter((feature) => !present.includes(feature));
  if (lacking.length > 0)
    return failure(`${name} is older than this release: it lacks ${someOf(lacking, 3)}`, install);
  const extra = present.filter((feature) => !wanted.includes(feature));
  if (extra.length > 0)
    return warning(`${name} is newer than this release: it has ${someOf(extra, 3)}`, {
      fix: "Upgrade this motelet command. Applying its CRDs would drop those fields' values.",
    });
  return isSame(withoutEmptyLists(released.spec.versions), withoutEmptyLists(installed.spec.versions))
    ? undefined
    : warning(`${name} differs from this release's in its validation, defaults or text`, install);
}

export const checkCrds: Check = async ({ client, flags }) => {
  const install = {
    fix: "Install or upgrade the Helm chart. Without Helm, apply this release's CRDs:",
    commands: [`motelet crds | ${clusterLine(flags, 'kubectl', 'apply', '-f', '-')}`],
  };
  const pairs = await Promise.all(
    releasedCrds().map(async (released) => {
      const path = pathOf('customresourcedefinitions', released.metadata);
      return { released, installed: await ignoring([NOT_FOUND], client.get<Crd>(path)) };
    }),
  );
  const missing = pairs.flatMap(({ released, installed }) => (installed ? [] : released.metadata.name));
  const findings = [
    ...(missing.length > 0 ? [failure(`not installed: ${missing.join(', ')}`, install)] : []),
    ...pairs.flatMap(
      ({ released, installed }) => (installed && compareCrd(released, installed, install)) ?? [],
    ),
  ];
  return findings.length > 0 ? findings : [ok(`all ${pairs.length} are this release's`)];
};
