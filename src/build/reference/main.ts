// `npm run reference`.
import { writeFileSync } from 'node:fs';
import { packageFile } from '../../package/package-file.ts';
import { generatedFiles } from './files.ts';

for (const [path, text] of Object.entries(generatedFiles())) writeFileSync(packageFile(path), text);
