import { isApplied } from '../../kube/applied-fields.ts';
import { isSame } from '../../kube/difference.ts';
import { GROUP } from '../../resources/names.ts';
import type { Peripheral } from '../../resources/peripheral.ts';
import type { Discovered } from '../../session/peripherals.ts';

/** While the target equals this, no operator has changed it, and it follows the device file. */
const TARGET_ANNOTATION = `${GROUP}/discovered-target`;
const DESCRIPTION_ANNOTATION = `${GROUP}/description`;

interface Part {
  name: string;
  unit?: string;
  desired?: string;
  deadBand?: number;
  params?: object;
  paramsFrom?: object;
}

/** What the gateway writes of a discovered Peripheral. */
export interface DiscoveredFields {
  annotations: Record<string, string | undefined>;
  spec: object;
}

const isEdited = ({ desired, deadBand, params = {}, paramsFrom }: Part): boolean =>
  (desired ?? deadBand ?? paramsFrom) !== undefined || Object.keys(params).length > 0;

/** Each keeps its place and what an operator has added to it. One that is edited stays when the device drops it. */
function merged(stored: Part[], described: Part[]): Part[] {
  const fresh = new Map(described.map((each) => [each.name, each]));
  const kept = stored.flatMap((each) => {
    const { unit } = fresh.get(each.name) ?? {};
    return fresh.delete(each.name) || isEdited(each) ? { ...each, unit: unit ?? each.unit } : [];
  });
  return [...kept, ...fresh.values()];
}

const named = (names: string[] | undefined): Part[] | undefined => names?.map((name) => ({ name }));

export function fieldsOfNew(found: Discovered): DiscoveredFields {
  const { method, target, params, description, properties, operations } = found;
  return {
    annotations: { [TARGET_ANNOTATION]: target, [DESCRIPTION_ANNOTATION]: description || undefined },
    spec: {
      class: found.class || undefined,
      connector: { method, target, params },
      properties,
      operations: named(operations),
    },
  };
}

/** What is to be patched for the Peripheral to follow its device, if anything is. What a manifest sets is left alone. */
export function fieldsToFollow(known: Peripheral, found: Discovered): DiscoveredFields | undefined {
  const { annotations = {} } = known.metadata;
  const { target } = known.spec.connector;
  const followsTarget =
    annotations[TARGET_ANNOTATION] === target && !isApplied(known, ['spec', 'connector', 'target']);
  const isMoved = followsTarget && target !== found.target;
  if (!isMoved && target !== found.target) return undefined;
  const list = (field: 'properties' | 'operations', described: Part[] | undefined): Part[] | undefined => {
    const wanted = described && !isApplied(known, ['spec', field]) && merged(known.spec[field], described);
    return wanted && !isSame(wanted, known.spec[field]) ? wanted : undefined;
  };
  const spec = {
    connector: isMoved ? { target: found.target } : undefined,
    properties: list('properties', found.properties),
    operations: list('operations', named(found.operations)),
  };
  const description = found.description || undefined;
  const isRenamed = description !== undefined && description !== annotations[DESCRIPTION_ANNOTATION];
  if (!isRenamed && !Object.values(spec).some(Boolean)) return undefined;
  return {
    annotations: {
      [TARGET_ANNOTATION]: isMoved ? found.target : undefined,
      [DESCRIPTION_ANNOTATION]: description,
    },
    spec,
  };
}
