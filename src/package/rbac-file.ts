import { readFileSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import { packageFile } from './package-file.ts';

export const RBAC_FILE = packageFile('deploy/rbac.yaml');

export interface Rule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

interface Manifest {
  kind: string;
  metadata: { name: string; namespace?: string; labels?: Record<string, string> };
  rules?: Rule[];
  spec?: object;
  roleRef?: { kind: string; name: string };
  subjects?: { kind: string; name: string }[];
}

export function manifestsIn(file: string): Manifest[] {
  return parseAllDocuments(readFileSync(file, 'utf8')).map((each) => each.toJS() as Manifest);
}
