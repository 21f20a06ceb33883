// Both bundles import this before their other code, whose loading would already make the heap grow.
import { setFlagsFromString } from 'node:v8';

// Keeps the young generation at its first size. It would grow by 30 MiB in a busy minute, and be collected so
// seldom that as many MiB of a transfer's dead buffers would pile up. A flag on node's own command line would do,
// but a `bin` has no portable way to give one.
setFlagsFromString('--semi-space-growth-factor=1');
