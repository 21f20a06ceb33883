// It is loaded before anything else, so it must run on any Node.js that can load a module.

/** For each major version that has a bound, its first minor that will do. Later majors do; others do not. */
interface NodeRange {
  firstMinors: Record<number, number>;
  text: string;
}

/** As `engines` in package.json. The certificate library sets these bounds. */
export const PROGRAM_RANGE: NodeRange = {
  firstMinors: { 20: 19, 22: 12 },
  text: '20.19 or a later 20, or 22.12 or later',
};
/** The agent's bundle leaves that library out. It needs AbortSignal.any. */
export const AGENT_RANGE: NodeRange = { firstMinors: { 20: 3 }, text: '20.3 or later' };

export function isSupported(version: string, { firstMinors }: NodeRange): boolean {
  const [major = 0, minor = 0] = version.split('.').map(Number);
  const firstMinor = firstMinors[major];
  return firstMinor === undefined
    ? Object.keys(firstMinors).every((each) => major > Number(each))
    : minor >= firstMinor;
}

/** Ends the process on a Node.js that would fail later, and less clearly. */
export function requireNode(range: NodeRange): void {
  if (isSupported(process.versions.node, range)) return;
  process.stderr.write(
    `motelet: ${process.execPath} is Node.js ${process.versions.node}; install ${range.text}\n`,
  );
  process.exit(1);
}
