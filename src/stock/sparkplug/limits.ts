const MIB = 1024 * 1024;

/** Beside STOCK_LIMITS. */
export const SPARKPLUG_LIMITS = {
  edgeNodes: 1024,
  /** Metrics and their properties in one payload. */
  parts: 131_072,
  templateDepth: 8,
  /** Of one compressed payload. */
  expandedBytes: 4 * MIB,
  /** Of all of them, as a few bytes on the link can cost much work. */
  expansion: { burst: 32 * MIB, perSecond: 2 * MIB },
  /** Of a metric, with those of the templates around it. */
  nameLength: 256,
  /** Of a unit, a model or a version. */
  labelLength: 128,
  /** How many of a birth's metrics are recognised in data although they are left out. */
  ignoredMetrics: 32,
};
