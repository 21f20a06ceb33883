import { INTERNAL_GROUP } from './schema.ts';

export const JOB_LOG_TYPE = { apiVersion: `${INTERNAL_GROUP}/v1alpha1`, kind: 'JobLog' };

export interface JobLogSpec {
  /** In base64. */
  data: string;
  /** Of one that is too large for an object: its place from 0, and how many there are. */
  part?: number;
  parts?: number;
}

export const JOB_LOG_DESCRIPTION =
  "The gateway's own copy of output from basic devices' jobs. Read it with kubectl logs.";

export const JOB_LOG_SCHEMA = {
  type: 'object',
  properties: {
    data: { type: 'string', format: 'byte' },
    part: { type: 'integer' },
    parts: { type: 'integer' },
  },
  required: ['data'],
};
