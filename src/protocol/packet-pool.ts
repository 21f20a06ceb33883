export { sizeOf, type Chunk } from './chunk.ts';
