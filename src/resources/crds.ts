import { stringify } from 'yaml';
import * as z from 'zod';
import { advertisementDefinition } from './advertisement.ts';
import {
  DEVICE_DESCRIPTION_DESCRIPTION,
  DEVICE_DESCRIPTION_SCHEMA,
  DEVICE_DESCRIPTION_TYPE,
} from './device-description.ts';
import { devicePoolDefinition } from './device-pool.ts';
import { edgeDeviceDefinition } from './edge-device.ts';
import {
  ENROLMENT_RECORD_DESCRIPTION,
  ENROLMENT_RECORD_TYPE,
  enrolmentRecordSpec,
} from './enrolment-record.ts';
import { fleetJobDefinition } from './fleet-job.ts';
import { JOB_LOG_DESCRIPTION, JOB_LOG_SCHEMA, JOB_LOG_TYPE } from './job-log.ts';
import { joinTokenDefinition } from './join-token.ts';
import { GROUP } from './names.ts';
import { peripheralDefinition } from './peripheral.ts';
import { INTERNAL_GROUP, type ResourceDefinition } from './schema.ts';

export const DEFINITIONS = [
  edgeDeviceDefinition,
  joinTokenDefinition,
  peripheralDefinition,
  fleetJobDefinition,
  devicePoolDefinition,
  advertisementDefinition,
];

const SCALE = { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' };

export function openApiSchema(schema: z.ZodType): object {
  return z.toJSONSchema(schema, { target: 'openapi-3.0', io: 'input' });
}

function customResourceDefinition(definition: ResourceDefinition): object {
  const { kind, plural, shortNames, description, spec, status, rules, columns } = definition;
  const hasDefaults = spec.safeParse({}).success;
  const openAPIV3Schema = {
    type: 'object',
    description,
    properties: {
      spec: { ...openApiSchema(spec), default: hasDefaults ? {} : undefined },
      status: openApiSchema(status),
    },
    required: hasDefaults ? undefined : ['spec'],
    'x-kubernetes-validations': rules,
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${GROUP}` },
    spec: {
      group: GROUP,
      scope: 'Namespaced',
      names: { kind, plural, singular: kind.toLowerCase(), shortNames, categories: ['motelet'] },
      versions: [
        {
          name: 'v1alpha1',
          served: true,
          storage: true,
          subresources: { status: {}, scale: definition.scales ? SCALE : undefined },
          additionalPrinterColumns: columns,
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
}

function internalDefinition(kind: string, description: string, spec: object): object {
  const singular = kind.toLowerCase();
  const openAPIV3Schema = { type: 'object', description, properties: { spec }, required: ['spec'] };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${singular}s.${INTERNAL_GROUP}` },
    spec: {
      group: INTERNAL_GROUP,
      scope: 'Namespaced',
      names: { kind, plural: `${singular}s`, singular },
      versions: [{ name: 'v1alpha1', served: true, storage: true, schema: { openAPIV3Schema } }],
    },
  };
}

/** Every CRD, as one YAML stream. */
export function crdManifest(): string {
  const options = { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 } as const;
  return [
    ...DEFINITIONS.map(customResourceDefinition),
    internalDefinition(
      DEVICE_DESCRIPTION_TYPE.kind,
      DEVICE_DESCRIPTION_DESCRIPTION,
      DEVICE_DESCRIPTION_SCHEMA,
    ),
    internalDefinition(JOB_LOG_TYPE.kind, JOB_LOG_DESCRIPTION, JOB_LOG_SCHEMA),
    internalDefinition(
      ENROLMENT_RECORD_TYPE.kind,
      ENROLMENT_RECORD_DESCRIPTION,
      openApiSchema(enrolmentRecordSpec),
    ),
  ]
    .map((each) => stringify(each, options))
    .join('---\n');
}
