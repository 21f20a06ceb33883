import { isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments } from 'yaml';
import { firstYamlError, yamlPitfall } from '../formats/yaml-pitfalls.ts';
import { messageOf } from '../telemetry/logger.ts';
import type { Findings } from './findings.ts';

export type Path = PropertyKey[];

export interface YamlDocument {
  /** Every scalar is text or null, so 1.10, 0644 and "no" stay as they were typed. */
  content: unknown;
  /** The line of that field, or else of the nearest one above it that was written out. */
  lineOf(path: Path): number;
}

function offsetOf(node: unknown, [step, ...rest]: Path): number | undefined {
  if (step === undefined) return undefined;
  const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
  const child = isSeq(node) ? node.items[Number(step)] : pair?.value;
  const start = pair?.key ?? child;
  return offsetOf(child, rest) ?? (isNode(start) ? start.range?.[0] : undefined);
}

/** The documents of a YAML or JSON text that are sound and not empty. */
export function yamlDocuments(text: string, findings: Findings): YamlDocument[] {
  const pitfall = yamlPitfall(text);
  if (pitfall) {
    findings.refuse(pitfall.line, pitfall.cause);
    return [];
  }
  const lineCounter = new LineCounter();
  const lineAt = (offset: number): number => lineCounter.linePos(offset).line;
  const documents = parseAllDocuments(text, {
    schema: 'failsafe',
    customTags: ['null'],
    merge: true,
    lineCounter,
    prettyErrors: false,
    logLevel: 'error',
  });
  return documents.flatMap((document) => {
    const { contents, errors } = document;
    const lineOf = (path: Path): number => lineAt(offsetOf(contents, path) ?? contents?.range[0] ?? 0);
    const syntaxError = firstYamlError(errors);
    if (syntaxError) {
      findings.refuse(lineAt(syntaxError.pos[0]), syntaxError.message);
      return [];
    }
    try {
      const content: unknown = document.toJS({ maxAliasCount: 100_000 });
      return content === null ? [] : [{ content, lineOf }];
    } catch (error) {
      findings.refuse(lineOf([]), messageOf(error));
      return [];
    }
  });
}
