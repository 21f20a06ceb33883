import type { StockDialect } from '../interpreter.ts';
import { SparkplugInterpreter } from './interpreter.ts';
import { stateTopicFor } from './primary-host.ts';
import { NAMESPACE, parseTopic } from './topic.ts';

export const sparkplug: StockDialect = {
  name: 'sparkplug',
  filters: [`${NAMESPACE}/#`],
  recognises: ({ topic }) => parseTopic(topic) !== undefined,
  recognisesFilter: (filter) => stateTopicFor(filter) !== undefined,
  create: (context) => new SparkplugInterpreter(context),
};
