// Runs a wasm32-wasi bundle under node:  node run.mjs BUNDLE/NAME-run.wasm in.npy -o out
// The module can reach the bundle's folder and the current one, and nothing else.

import { readFile } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { WASI } from "node:wasi";

const [runner, ...words] = process.argv.slice(2);
const wasi = new WASI({
  version: "preview1",
  args: [`/bundle/${basename(runner)}`, ...words],
  preopens: { "/bundle": dirname(runner), ".": "." },
  returnOnExit: true,
});
const { instance } = await WebAssembly.instantiate(await readFile(runner), wasi.getImportObject());
process.exitCode = wasi.start(instance);
