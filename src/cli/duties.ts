import { parseDocument } from 'yaml';
import { readTextFile } from '../../devices/agent/text-file.ts';
import { duties, type Duties } from '../resources/device-duties.ts';
import type { DutyFlags } from './flags.ts';

function readDuties(path: string): Duties {
  const document = parseDocument(readTextFile(path, '--spec'));
  const [error] = document.errors;
  if (error) throw new Error(`${path}: ${error.message.split('\n')[0]?.replace(/:$/, '')}`);
  const content: unknown = document.toJS();
  const known = Object.keys(duties.shape);
  if (typeof content !== 'object' || !content || !Object.keys(content).every((key) => known.includes(key)))
    throw new Error(`${path}: the keys at its top must be among ${known.join(', ')}`);
  // The API server checks the rest, and names the field.
  return content;
}

export function dutiesFrom({ spec, role }: DutyFlags): Duties {
  const read = spec ? readDuties(spec) : {};
  return role ? { ...read, roles: [...new Set([read.roles ?? [], role].flat())] } : read;
}
