import { crdManifest } from '../../resources/crds.ts';
import { createProgram } from '../../cli/program.ts';
import { serviceUnit } from '../../../devices/agent/cli/service-unit.ts';
import { chartRules } from './chart-rules.ts';
import { cliReference } from './cli-reference.ts';
import { resourceReference } from './resource-reference.ts';

/** The committed files that are made from the code, by their paths in the package. */
export function generatedFiles(): Record<string, string> {
  return {
    'docs/commands.md': cliReference(createProgram()),
    'docs/resources.md': resourceReference(),
    'deploy/chart/files/crds.yaml': crdManifest(),
    'deploy/chart/files/rules.yaml': chartRules(),
    'deploy/motelet-agent.service': serviceUnit(),
  };
}
