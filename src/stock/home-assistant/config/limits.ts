import { STOCK_LIMITS } from '../../limits.ts';

/** For one login, or for one site's broker. STOCK_LIMITS apply too. */
export const DISCOVERY_LIMITS = {
  /** Of all configs together, those with a problem included. */
  entities: STOCK_LIMITS.properties,
  componentsOfConfig: 1024,
  topicLength: 512,
  /** They are compiled again in each session. */
  templateCharacters: 2 * 1024 * 1024,
  /** Each may be tried on a message. */
  wildcardTopics: 1024,
  /** Each renders a template. */
  readersOfMessage: 1024,
  /** Of templates. That is about 50,000 usual values a second. */
  stepRate: { burst: 20_000_000, perSecond: 4_000_000 },
  costlyStepRate: { burst: 2_000_000, perSecond: 200_000 },
  availabilityTopicsOfEntity: 8,
  identifiersOfDevice: 16,
  options: 1024,
};
