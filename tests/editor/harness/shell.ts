// Shell scripts, run to their end or in the background.

import assert from 'node:assert/strict';
import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

import { eventually, PATIENCE } from './wait.ts';

export type Environment = Record<string, string>;

/** A directory, with the whole environment of the scripts that run in it. */
export class Dir {
  readonly root: string;
  readonly env: Environment;

  constructor(root: string, env: Environment) {
    this.root = root;
    this.env = env;
  }

  path(name: string): string {
    return join(this.root, name);
  }

  has(name: string): boolean {
    return existsSync(this.path(name));
  }

  read(name: string): string {
    return readFileSync(this.path(name), 'utf8');
  }

  /** Writes a file and its directories. An object is written as JSON. */
  write(name: string, content: string | object): void {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    const text = typeof content === 'string' ? content : JSON.stringify(content, null, 2) + '\n';
    writeFileSync(this.path(name), text);
  }

  /** Runs a script that must succeed, and returns its output without the last line's end. */
  sh(script: string): string {
    const options = { cwd: this.root, env: this.env, timeout: PATIENCE, encoding: 'utf8' } as const;
    const { status, stdout, stderr } = spawnSync('/bin/sh', ['-euc', script], options);
    assert.equal(status, 0, `${script}\n${stdout}${stderr}`);
    return stdout.replace(/\n$/, '');
  }
}

/** A script in the background, in a process group of its own. */
export class Job {
  readonly #child: ChildProcess;
  #output = '';

  constructor(dir: Dir, script: string) {
    this.#child = spawn('/bin/sh', ['-euc', script], {
      cwd: dir.root,
      env: dir.env,
      detached: true,
    });
    for (const stream of [this.#child.stdout, this.#child.stderr]) {
      stream?.setEncoding('utf8').on('data', (text: string) => (this.#output += text));
    }
  }

  /** Standard output and standard error so far. */
  get output(): string {
    return this.#output;
  }

  get isRunning(): boolean {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  /** Waits until the output has a match, and returns it. */
  async prints(pattern: RegExp): Promise<string> {
    return eventually(() => {
      const match = pattern.exec(this.#output);
      assert.ok(match, `no ${String(pattern)} in:\n${this.#output}`);
      return match[0];
    });
  }

  /** Asks the job to end and waits for that. Then kills what is left of its group. */
  async end(): Promise<void> {
    this.#signal('SIGTERM');
    try {
      await eventually(() => {
        assert.ok(!this.isRunning, `SIGTERM did not end the job:\n${this.#output}`);
      });
    } finally {
      this.#signal('SIGKILL');
      this.#child.stdout?.destroy();
      this.#child.stderr?.destroy();
    }
  }

  #signal(signal: NodeJS.Signals): void {
    try {
      if (this.#child.pid !== undefined) process.kill(-this.#child.pid, signal);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
    }
  }
}
