// In one file, a dynamic import puts off running a module, but not parsing it, which left an idle agent 6 MiB larger.
import { dirname, relative, resolve } from 'node:path';
import { gzipSync } from 'node:zlib';
import { build, type BuildOptions, type Metafile, type Plugin } from 'esbuild';

type Options = BuildOptions & { absWorkingDir: string; plugins: Plugin[]; metafile: true };

function replacing(file: string, contents: string): Plugin {
  return {
    name: 'replacing',
    setup: (bundler) =>
      bundler.onLoad({ filter: /\.ts$/ }, ({ path }) =>
        path === file ? { contents, resolveDir: dirname(file) } : undefined,
      ),
  };
}

/** Has each import of a resident file become a `require` of its path, and notes that file in `shared`. */
function sharing(resident: Set<string>, shared: Set<string>, root: string): Plugin {
  return {
    name: 'sharing',
    setup(bundler) {
      bundler.onResolve({ filter: /./ }, async ({ path, kind, resolveDir, namespace, pluginData }) => {
        if (namespace === 'shared') return { path, external: true };
        if (kind !== 'import-statement' || pluginData) return undefined;
        const file = (await bundler.resolve(path, { kind, resolveDir, pluginData: true })).path;
        if (!resident.has(file)) return undefined;
        shared.add(relative(root, file));
        return { path: relative(root, file), namespace: 'shared' };
      });
      bundler.onLoad({ filter: /./, namespace: 'shared' }, ({ path }) => ({
        contents: `export * from ${JSON.stringify(path)}; export { default } from ${JSON.stringify(path)};`,
      }));
    },
  };
}

/**
 * A plugin for a bundle with these options. It holds `file`, and all that only `file` imports, as a gzipped string that is
 * compiled when it is imported. `names` are its exports.
 */
export async function unparsedModule(
  options: Options,
  file: string,
  names: string[],
): Promise<{ plugin: Plugin; metafile: Metafile }> {
  const root = options.absWorkingDir;
  const rest = await build({ ...options, write: false, plugins: [replacing(file, ''), ...options.plugins] });
  const resident = new Set(Object.keys(rest.metafile.inputs).map((path) => resolve(root, path)));
  const shared = new Set<string>();
  const { outputFiles, metafile } = await build({
    ...options,
    entryPoints: [file],
    format: 'cjs',
    banner: { js: "'use strict';" },
    write: false,
    plugins: [sharing(resident, shared, root)],
  });
  const packed = gzipSync(outputFiles[0]?.contents ?? '').toString('base64');
  const paths = [...shared].sort();
  const contents = `
    import { compileFunction } from 'node:vm';
    import { gunzipSync } from 'node:zlib';
    ${paths.map((path, at) => `import * as m${at} from ${JSON.stringify(resolve(root, path))};`).join('\n')}
    const shared = new Map([${paths.map((path, at) => `[${JSON.stringify(path)}, m${at}]`).join()}]);
    const load = (path) => (shared.has(path) ? { ...shared.get(path), __esModule: true } : require(path));
    const own = {};
    compileFunction(gunzipSync(Buffer.from('${packed}', 'base64')).toString(), ['module', 'require'])(own, load);
    export const { ${names.join()} } = own.exports;`;
  return { plugin: replacing(file, contents), metafile };
}
