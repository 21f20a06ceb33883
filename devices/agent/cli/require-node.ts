// A module of its own, so that the check comes before the code of the agent's other imports.
import { AGENT_RANGE, requireNode } from '../../../src/package/node-version.ts';

requireNode(AGENT_RANGE);
