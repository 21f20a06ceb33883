import type { LabelSelector } from '../resources/schema.ts';
import type { PodSpec, Taint } from './objects.ts';

type Requirement = { key: string; operator: string; values?: string[] };
type Term = { matchExpressions?: Requirement[]; matchFields?: Requirement[] };
type Labelled = { name: string; labels: Record<string, string> };

function meets({ key, operator, values = [] }: Requirement, labels: Record<string, string>): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  switch (operator) {
    case 'In':
    case 'NotIn':
      return (value !== undefined && values.includes(value)) === (operator === 'In');
    case 'Exists':
    case 'DoesNotExist':
      return (value !== undefined) === (operator === 'Exists');
    default:
      return (
        /^-?\d+$/.test(value ?? '') &&
        Math.sign(Number(value) - Number(values[0])) === (operator === 'Gt' ? 1 : -1)
      );
  }
}

/** No terms at all select every node. */
export function matchesTerms(terms: Term[] | undefined, { name, labels }: Labelled): boolean {
  const matches = ({ matchExpressions = [], matchFields = [] }: Term): boolean =>
    matchExpressions.length + matchFields.length > 0 &&
    matchExpressions.every((each) => meets(each, labels)) &&
    matchFields.every((each) => meets(each, { 'metadata.name': name }));
  return terms?.some(matches) ?? true;
}

/** By its nodeSelector and its required node affinity. */
export function selects(spec: PodSpec, node: Labelled): boolean {
  const terms =
    spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return (
    matchesTerms(terms, node) &&
    Object.entries(spec.nodeSelector ?? {}).every(([key, value]) => node.labels[key] === value)
  );
}

export function tolerates({ tolerations = [] }: PodSpec, taint: Taint): boolean {
  return tolerations.some(
    ({ key, effect, operator, value = '' }) =>
      (!key || key === taint.key) &&
      (!effect || effect === taint.effect) &&
      (operator === 'Exists' || value === (taint.value ?? '')),
  );
}

export function matchesSelector(
  { matchLabels = {}, matchExpressions = [] }: LabelSelector,
  labels: Record<string, string>,
): boolean {
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every((each) => meets(each, labels))
  );
}
