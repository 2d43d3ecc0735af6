// Where the programs that the scenarios use are. A missing one fails the test.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';

export const REPOSITORY = join(import.meta.dirname, '../../..');

/** The path of the packaged extension. */
export function extension(): string {
  const vsix = join(REPOSITORY, 'editors/vscode/holdfs.vsix');
  assert.ok(existsSync(vsix), `${vsix} is missing: run \`make extension\``);
  return vsix;
}

/** The directory of a package in `fixtures/tool-versions`. */
export function pinned(name: string): string {
  return execFileSync(join(import.meta.dirname, '../pinned.sh'), [name], {
    encoding: 'utf8',
  }).trim();
}

/** The path of a program on the caller's `PATH`. */
export function onPath(name: string): string {
  const candidates = (process.env.PATH ?? '').split(':').map((dir) => join(dir, name));
  const found = candidates.find((path) => existsSync(path));
  assert.ok(found, `${name} is missing: run \`.ci/packages tools\``);
  return found;
}

/** A path that `run.sh` hands over. Without that script there would be no network namespace. */
export function fromRunner(variable: 'HOLDFS_TEST_PROGRAM' | 'HOLDFS_TEST_SCREENS'): string {
  const value = process.env[variable];
  assert.ok(value, 'start the scenarios with tests/editor/run.sh');
  return value;
}
