import { readTextFile } from '../formats/text-file.ts';
import { nodeNameOf } from '../kube/device-nodes.ts';
import { keyOf } from '../kube/objects.ts';
import { isReservedTopic } from '../protocol/vocabulary.ts';
import { readAranyaManifests } from './aranya-manifests.ts';
import { readCsvInventory } from './csv-inventory.ts';
import type { Entry } from './entry.ts';
import { Findings } from '../input/findings.ts';

export interface ImportFile {
  /** What messages call it. */
  source: string;
  entries: Entry[];
  findings: Findings;
}

const STARTS_A_MANIFEST = /^[\s[{-]*["']?(apiVersion|kind)["']?\s*:/m;

function holdsManifests(path: string, text: string): boolean {
  if (/\.[ct]sv$/i.test(path)) return false;
  return /\.(ya?ml|json)$/i.test(path) || /^\s*[[{]\s*["{]/.test(text) || STARTS_A_MANIFEST.test(text);
}

/** What no two objects can share. */
function claimsOf(entry: Entry): string[] {
  const own = `the ${entry.kind} ${keyOf(entry)}`;
  if (entry.kind === 'Peripheral') return [own];
  const topics = entry.spec.connectivity?.mqtt?.topicNamespace;
  const node = nodeNameOf(entry);
  return [own, `the Node name "${node}"`, ...(topics ? [`the topic namespace "${topics}"`] : [])];
}

function checkClaims(entries: Entry[], findings: Findings): void {
  const lines = new Map<string, number>();
  for (const entry of entries) {
    const claims = claimsOf(entry);
    const taken = claims.find((claim) => lines.has(claim));
    if (taken) findings.refuse(entry.line, `${taken} is on line ${lines.get(taken)} too`);
    else for (const claim of claims) lines.set(claim, entry.line);
    const topics = entry.kind === 'EdgeDevice' ? entry.spec.connectivity?.mqtt?.topicNamespace : undefined;
    if (topics && isReservedTopic(topics, keyOf(entry)))
      findings.refuse(entry.line, 'topics under motelet/ are reserved; choose another topic namespace');
  }
}

/** Reads a file, or standard input for "-", and throws all that is wrong with it by itself. */
export function readEntries(path: string, namespace: string, { only = false } = {}): ImportFile {
  if (/\.(xlsx?|ods|numbers)$/i.test(path))
    throw new Error(`${path} is a workbook; save its sheet as CSV in UTF-8`);
  const source = path === '-' ? 'standard input' : path;
  const text = readTextFile(path === '-' ? 0 : path, 'the path');
  if (!text.trim()) throw new Error(`${source} is empty`);
  const findings = new Findings();
  const entries = (holdsManifests(path, text) ? readAranyaManifests : readCsvInventory)(
    text,
    namespace,
    findings,
  );
  checkClaims(entries, findings);
  for (const { kind, line, metadata } of only ? entries : []) {
    if (kind === 'EdgeDevice' && metadata.namespace !== namespace)
      findings.refuse(
        line,
        `its namespace is ${metadata.namespace}, but -n says ${namespace}; leave out one of them`,
      );
  }
  findings.throwProblems(source);
  if (entries.length === 0) throw new Error(`${source} has no devices`);
  return { source, entries, findings };
}
