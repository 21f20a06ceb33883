import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { examine } from '../../src/doctor/doctor.ts';
import type { DoctorFlags } from '../../src/doctor/check-context.ts';
import type { Result } from '../../src/doctor/report.ts';
import { GATEWAY_NAMESPACE } from '../../src/resources/names.ts';
import type { Fleet } from './fleet.ts';
import { BIN, motelet, run } from './motelet.ts';

/** The check must have found just these, each matched as `<status>: <message>`. */
export function found(results: Result[], check: string, ...patterns: RegExp[]) {
  const own = results.filter((result) => result.check === check);
  const lines = own.map(({ status, message }) => `${status}: ${message}`);
  const matches = lines.length === patterns.length && lines.every((line, at) => patterns[at]!.test(line));
  assert.ok(matches, `${check} should find ${patterns.join(', ')}, and found: ${lines.join(' | ')}`);
  return own;
}

/** `motelet doctor` against the fleet's cluster, and a shell to paste its fixes into. */
export function doctorOf(fleet: Fleet) {
  const bin = join(fleet.directory, 'bin');
  mkdirSync(bin);
  symlinkSync(fleet.binaries.kubectl, join(bin, 'kubectl'));
  symlinkSync(BIN, join(bin, 'motelet'));
  const { kubeconfig } = fleet.plane;

  /** The built command. `results` takes its output for JSON. */
  async function command(...flags: string[]) {
    const { code, stdout, stderr } = await motelet(['doctor', `--kubeconfig=${kubeconfig}`, ...flags]);
    assert.is(stderr, '');
    return { code, stdout, results: () => JSON.parse(stdout).results as Result[] };
  }

  /** In this process, which is a second quicker. */
  const examineHere = (flags: Partial<DoctorFlags> = {}) =>
    examine({ kubeconfig, gatewayNamespace: GATEWAY_NAMESPACE, timeout: 10_000, ...flags });

  /** There is no KUBECONFIG here, so the commands must name the cluster themselves. */
  async function applyFixes(results: Result[]) {
    const script = [...new Set(results.flatMap(({ commands }) => commands!))].join('\n');
    const env = { PATH: `${bin}:${process.env.PATH}`, HOME: fleet.directory };
    const { code, stderr } = await run('sh', ['-ec', script], { env });
    assert.is(code, 0, `${script}\n${stderr}`);
  }

  return { command, examine: examineHere, applyFixes };
}
