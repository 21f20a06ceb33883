import type { Command } from 'commander';
import { DNS_LABEL_PATTERN } from '../resources/names.ts';
import { invalid, listOf } from './flag-values.ts';

export interface RoleFlags {
  role?: string[];
  spec?: string;
}

export function withRoleFlags(command: Command): Command {
  const role = (text: string): string =>
    DNS_LABEL_PATTERN.test(text) ? text : invalid('a role of a-z, 0-9 and "-", such as "camera"');
  return command
    .option('--role <name>', 'a role, which kubectl get nodes shows (repeatable)', listOf(role))
    .option('--spec <file>', 'a YAML file with roles, install and health, as in the spec of an EdgeDevice');
}
