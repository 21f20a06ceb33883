// Part of `npm run build`: makes dist/page, which is all that a browser is given.
import { build } from 'esbuild';
import { packageFile } from '../package/package-file.ts';

const SOURCES = ['index.html', 'main.ts', 'style.css', 'icon.svg', 'locked.html', 'locked.ts'];

await build({
  entryPoints: SOURCES.map((name) => packageFile(`src/dashboard/page/${name}`)),
  outdir: packageFile('dist/page'),
  bundle: true,
  format: 'esm',
  target: 'es2023',
  loader: { '.html': 'copy', '.svg': 'copy' },
});
