/**
 * One label or annotation that a device asks for on its Node. Its text is unchecked. `unknown` stands for a choice
 * that this gateway does not know, for which the whole list is refused.
 */
export interface ExtInfoEntry {
  target: 'annotation' | 'label' | 'unknown';
  key: string;
  value: string;
  valueType: 'string' | 'number' | 'unknown';
  /** `add` and `minus` start from the value that the device's last list gave. */
  operator: 'set' | 'add' | 'minus' | 'unknown';
}
