export class TemplateError extends Error {}

export function fail(message: string): never {
  throw new TemplateError(message);
}

/** A piece of the device's text, short enough for a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 40 ? `${text.slice(0, 40)}…` : text);
}
