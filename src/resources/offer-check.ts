import { ARCHITECTURE_PATTERN, OFFER_LIMITS } from '../protocol/vocabulary.ts';
import type { Offer, Platform } from './advertisement.ts';
import { isQualifiedName, isUnderDomain } from './names.ts';
import { PRICE_PATTERN, QUANTITY_PATTERN, ONE, parseQuantity } from './quantity.ts';

/** Beyond any fleet. */
const MAX = new Map([
  ['cpu', '1M'],
  ['memory', '1Pi'],
  ['ephemeral-storage', '100Pi'],
  ['pods', '10M'],
]);
const MAX_OF_OTHERS = '1G';
const REQUIRED = ['cpu', 'memory', 'pods'];

export function isOfferable(name: string): boolean {
  const isExtended = name.includes('/') && isQualifiedName(name) && !isUnderDomain(name, ['kubernetes.io']);
  return MAX.has(name) || (isExtended && !name.startsWith('requests.'));
}

function amountProblem([name, text]: [string, string]): string | undefined {
  const max = MAX.get(name) ?? MAX_OF_OTHERS;
  if (!isOfferable(name)) return `"${name}" is not a resource`;
  if (text.startsWith('-')) return `${name} is negative (${text})`;
  if (!QUANTITY_PATTERN.test(text)) return `${name} is "${text}", which is not a quantity`;
  if (parseQuantity(text) > parseQuantity(max)) return `${name} is ${text}, and at most ${max} is believed`;
  return name !== 'cpu' && parseQuantity(text) % ONE > 0n ? `${name} is ${text}, and not whole` : undefined;
}

function platformProblem({ architecture, resources, largestPod }: Platform): string | undefined {
  if (!ARCHITECTURE_PATTERN.test(architecture)) return `"${architecture}" is not an architecture`;
  if (Object.keys(resources).length > OFFER_LIMITS.resources)
    return `it has more than ${OFFER_LIMITS.resources} resources`;
  const missing = REQUIRED.find((name) => !Object.hasOwn(resources, name));
  const larger = Object.keys(largestPod).find(
    (name) => parseQuantity(largestPod[name]) > parseQuantity(resources[name]),
  );
  const problem =
    [resources, largestPod].flatMap(Object.entries).map(amountProblem).find(Boolean) ??
    (missing && `it has no ${missing}`) ??
    (larger && `its largest pod has more ${larger} than the whole offer`);
  return problem && `for ${architecture}, ${problem}`;
}

/** Why the offer cannot be used, if so. */
export function problemOf({ unreadable, platforms, prices }: Offer): string | undefined {
  if (unreadable) return unreadable;
  if (platforms.length > OFFER_LIMITS.platforms)
    return `it has more than ${OFFER_LIMITS.platforms} architectures`;
  if (new Set(platforms.map(({ architecture }) => architecture)).size < platforms.length)
    return 'it has an architecture twice';
  const [name, price] =
    Object.entries(prices).find(([key, text]) => !isOfferable(key) || !PRICE_PATTERN.test(text)) ?? [];
  return (
    platforms.map(platformProblem).find(Boolean) ??
    (name === undefined ? undefined : `"${price}" is not a price for ${name}`)
  );
}

export function describeOffer({ platforms }: Pick<Offer, 'platforms'>): string {
  const lines = platforms.map(
    ({ architecture, resources: { cpu, memory, pods } }) =>
      `${architecture}: ${cpu} cpu, ${memory}, ${pods} pods`,
  );
  return lines.join('; ') || 'nothing';
}
