export class TemplateError extends Error {}

export function fail(message: string): never {
  throw new TemplateError(message);
}
