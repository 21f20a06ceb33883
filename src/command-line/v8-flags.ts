// V8's flags are set once, at the start: a `bin` has no portable way to put them on node's command line.
// Both bundles import this before their other code, whose loading would already make the heap grow.
import { setFlagsFromString } from 'node:v8';

// The young generation keeps its first size. A busy minute would leave it 30 MiB larger.
setFlagsFromString('--semi-space-growth-factor=1');
// It is collected early. A transfer's dead buffers hardly fill it, and 32 MiB of them would pile up.
setFlagsFromString('--minor-gc-task-trigger=15');

// The heap may grow by 30% between full collections. A storm of devices would leave it at twice what they need.
if (process.argv[2] === 'gateway') setFlagsFromString('--heap-growing-percent=30');
