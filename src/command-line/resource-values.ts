// Parsers for values that end up in Kubernetes objects.
import { DNS_LABEL_PATTERN, isDeviceName, isLabelValue, isQualifiedName } from '../resources/names.ts';
import { isTenantsKey } from '../resources/node-keys.ts';
import { isOfferable } from '../resources/offer-check.ts';
import { PRICE_PATTERN } from '../resources/quantity.ts';
import { invalid } from './flag-values.ts';

export function namespaceName(text: string): string {
  return text.length <= 63 && DNS_LABEL_PATTERN.test(text)
    ? text
    : invalid('a namespace name, such as "edge"');
}

export function deviceName(text: string): string {
  return isDeviceName(text) ? text : invalid('a name of up to 63 of a-z, 0-9, "-" and "."');
}

export function label(text: string): [string, string] {
  const [, key = '', value = ''] = /^(.*?)=(.*)$/s.exec(text) ?? [];
  if (!isQualifiedName(key) || !isLabelValue(value)) invalid('a Kubernetes label as KEY=VALUE');
  return isTenantsKey(key)
    ? [key, value]
    : invalid("a label that is not reserved for the cluster's own nodes");
}

export function price(text: string): [resource: string, price: string] {
  const [, name = '', amount = ''] = /^(.*?)=(.*)$/s.exec(text) ?? [];
  return isOfferable(name) && PRICE_PATTERN.test(amount)
    ? [name, amount]
    : invalid('a resource and its price for an hour, such as cpu=0.01 for a core or memory=0.002 for a GiB');
}
