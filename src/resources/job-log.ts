import { GROUP } from './names.ts';

/** Not `motelet.dev`, so that a role for all our resources gives nobody a pod's log. */
const INTERNAL_GROUP = `internal.${GROUP}`;

export const JOB_LOG_TYPE = { apiVersion: `${INTERNAL_GROUP}/v1alpha1`, kind: 'JobLog' };

export interface JobLogSpec {
  /** In base64. */
  data: string;
  /** Of one that is too large for an object: its place from 0, and how many there are. */
  part?: number;
  parts?: number;
}

const openAPIV3Schema = {
  type: 'object',
  description: "The gateway's own copy of output from basic devices' jobs. Read it with kubectl logs.",
  properties: {
    spec: {
      type: 'object',
      properties: {
        data: { type: 'string', format: 'byte' },
        part: { type: 'integer' },
        parts: { type: 'integer' },
      },
      required: ['data'],
    },
  },
  required: ['spec'],
};

export const jobLogCrd = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `joblogs.${INTERNAL_GROUP}` },
  spec: {
    group: INTERNAL_GROUP,
    scope: 'Namespaced',
    names: { kind: JOB_LOG_TYPE.kind, plural: 'joblogs', singular: 'joblog' },
    versions: [{ name: 'v1alpha1', served: true, storage: true, schema: { openAPIV3Schema } }],
  },
};
