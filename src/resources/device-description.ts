import { INTERNAL_GROUP } from './schema.ts';

export const DEVICE_DESCRIPTION_TYPE = {
  apiVersion: `${INTERNAL_GROUP}/v1alpha1`,
  kind: 'DeviceDescription',
};

export interface DeviceDescriptionSpec {
  version: number;
  /** A JSON list of keys with their texts, compressed with Brotli, in base64. */
  data: string;
}

export const DEVICE_DESCRIPTION_DESCRIPTION =
  'What a stock device has said of itself, and how far its restarts and updates have come.';

export const DEVICE_DESCRIPTION_SCHEMA = {
  type: 'object',
  properties: { version: { type: 'integer' }, data: { type: 'string', format: 'byte' } },
  required: ['version', 'data'],
};
