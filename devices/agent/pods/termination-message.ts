import fs from 'node:fs';

const MESSAGE_BYTES = 4096;

/** The end of the file, if it is a plain one and passes the check. */
export function readTerminationMessage(
  path: string,
  isThePods: (stat: fs.Stats) => boolean = () => true,
): string | undefined {
  let file: number | undefined;
  try {
    if (!fs.lstatSync(path).isFile()) return undefined;
    file = fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK);
    const stat = fs.fstatSync(file);
    if (!stat.isFile() || !isThePods(stat)) return undefined;
    const bytes = Buffer.alloc(Math.min(stat.size, MESSAGE_BYTES));
    return (
      bytes.toString('utf8', 0, fs.readSync(file, bytes, { position: stat.size - bytes.length })) || undefined
    );
  } catch {
    return undefined;
  } finally {
    if (file !== undefined) fs.closeSync(file);
  }
}
