import { readTextFile } from '../formats/text-file.ts';
import { printable } from '../protocol/text.ts';
import { roleSpec, type RoleSpec } from '../resources/role-spec.ts';
import { Findings } from '../input/findings.ts';
import { fieldName, readFields } from '../input/typed-fields.ts';
import { yamlDocuments } from '../input/yaml-documents.ts';
import type { RoleFlags } from '../command-line/role-flags.ts';

function readRoleSpec(path: string): RoleSpec {
  const findings = new Findings();
  const [document, another] = yamlDocuments(readTextFile(path, '--spec'), findings);
  if (another) findings.refuse(another.lineOf([]), 'expected only one document, and found another');
  // The API server checks the rules that span fields, and names the field.
  const read =
    document &&
    readFields(roleSpec, document, findings, ({ path: field, known }) =>
      findings.refuse(
        document.lineOf(field),
        `unknown field "${fieldName(field)}" (it must be among ${known.join(', ')})`,
      ),
    );
  const [problem] = findings.problems;
  if (problem) throw new Error(`${path}: ${printable(problem.cause, 500)} at line ${problem.line}`);
  if (!read) throw new Error(`${path} is empty; --spec takes roles, install and health`);
  return read;
}

export function roleSpecFrom({ spec, role }: RoleFlags): RoleSpec {
  const read = spec ? readRoleSpec(spec) : {};
  return role ? { ...read, roles: [...new Set([read.roles ?? [], role].flat())] } : read;
}
