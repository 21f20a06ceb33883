export function float(value: number): unknown {
  return value;
}

export function parseJson(text: string): unknown {
  return JSON.parse(text);
}
