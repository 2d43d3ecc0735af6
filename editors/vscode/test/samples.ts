import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import * as path from 'node:path';
import type { TestContext } from 'node:test';
import type { Change, Edit } from '../src/status';

/** A change that gives one new file the content with this hash. */
export function change(id: string, file: string, blake3: string, more: Partial<Edit> = {}): Change {
  const version = { kind: 'file', mode: 0o644, size: 1, blake3 };
  const edit: Edit = {
    path: file,
    old: null,
    new: version,
    view: 'ide',
    conflict: false,
    commit: null,
    withheld: false,
    ...more,
  };
  const why = { trigger: 'open', tool: 'VS Code', reason: 'it runs tasks' };
  return {
    id,
    tree: null,
    ...why,
    conflict: false,
    alternatives: [],
    edits: [edit],
    edit_count: 1,
    paths: [file],
  };
}

export function scratch(context: TestContext): string {
  const directory = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), 'holdfs-extension-')));
  context.after(() => fs.rmSync(directory, { recursive: true }));
  return directory;
}

/** Makes a shell script named holdfs. */
export function program(directory: string, script = ''): string {
  fs.mkdirSync(directory, { recursive: true });
  fs.writeFileSync(path.join(directory, 'holdfs'), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return path.join(directory, 'holdfs');
}
