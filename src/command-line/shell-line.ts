import { shellQuote } from '../formats/shell-quote.ts';
import type { ClusterFlags } from './cluster-flags.ts';

const quoted = (word: string): string => (/^[\w./:=@+,-]+$/.test(word) ? word : shellQuote(word));

export function shellLine(...argv: string[]): string {
  return argv.map(quoted).join(' ');
}

/** With the user's own flags, so that a pasted fix goes to the cluster that was examined. */
export function clusterLine({ kubeconfig, context }: ClusterFlags, ...argv: string[]): string {
  return shellLine(
    ...argv,
    ...(kubeconfig ? [`--kubeconfig=${kubeconfig}`] : []),
    ...(context ? [`--context=${context}`] : []),
  );
}

/** In ASCII, so that making it safe for a terminal cannot change what it means. */
export function asciiJson(value: object): string {
  return JSON.stringify(value).replace(
    /[^ -~]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
