/** Less than this is not worth correcting. */
const MIN_SKEW_MS = 5000;

/**
 * How far a device's clock is behind ours, after a status that it wrote at `clockMs`. A status that was held up makes
 * the clock look slow, so one that was not asked for can prove only that it is fast: undefined then means "ask".
 */
export function skewAfter(knownMs: number, clockMs: number, askedAt: number | undefined): number | undefined {
  const atMost = Date.now() - clockMs;
  const atLeast = askedAt === undefined ? atMost : askedAt - clockMs;
  const explains = (skewMs: number): boolean =>
    skewMs >= atLeast - MIN_SKEW_MS && skewMs <= atMost + MIN_SKEW_MS;
  if (askedAt === undefined && atMost > knownMs + MIN_SKEW_MS) return undefined;
  if (explains(0)) return 0;
  return explains(knownMs) ? knownMs : Math.round((atLeast + atMost) / 2);
}
