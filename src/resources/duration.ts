const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

export const DURATION_PATTERN = /^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$/;

/** Milliseconds for a duration as Kubernetes writes it, such as "90s" or "1h30m"; NaN for other text. */
export function parseDuration(text: string): number {
  if (!DURATION_PATTERN.test(text)) return NaN;
  const terms = [...text.matchAll(/([\d.]+)(ms|s|m|h)/g)];
  return terms.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
}
