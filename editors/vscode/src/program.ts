// Runs holdfs in one folder. No shell is involved, and a name always comes after `--`.

import { execFile, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import type { Held } from './queue';
import { parseStatus, type Status } from './status';
import { messageOf } from './text';

export const MOST_BYTES = 64 << 20;
const USAGE_ERROR = 2;
const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 10_000;

export type Side = 'held' | 'real';

export interface Failure {
  message: string;
  /** Whether it lasts until the user installs or names another holdfs. */
  needsSetUp: boolean;
}

export interface Listener {
  status(status: Status): void;
  failure(failure: Failure): void;
}

function complaint(stderr: string): string {
  return stderr
    .trim()
    .replace(/^error: /, '')
    .replace(/\n(hint: )?/g, '; ');
}

export class Program {
  constructor(
    private readonly locate: () => string,
    private readonly cwd: string,
  ) {}

  show({ change, edit }: Held, side: Side): Promise<Buffer> {
    return this.run([
      'show',
      ...(side === 'real' ? ['--real'] : []),
      '--as-listed',
      '--',
      change.id,
      edit.path,
    ]);
  }

  /** Gives the change's new id, which is empty if the file is now as in the real tree. */
  async amend({ change, edit }: Held, content: Uint8Array): Promise<string> {
    return (await this.run(['amend', '--as-listed', '--', change.id, edit.path], content))
      .toString()
      .trim();
  }

  /** The ids of the changes that were rejected in the last minute. */
  async justRejected(): Promise<Set<string>> {
    const lines = (await this.run(['log', '--json', '--since', '1m'])).toString().split('\n');
    const records = lines
      .filter(Boolean)
      .map((line) => JSON.parse(line) as { op: string; change?: string });
    return new Set(records.flatMap(({ op, change }) => (op === 'reject' && change ? change : [])));
  }

  /** Reports each status, and starts holdfs again whenever it ends. Gives a function that stops. */
  follow(listener: Listener): () => void {
    let pause = FIRST_PAUSE_MS;
    let isStopped = false;
    let cancel = (): void => undefined;
    const retry = (failure: Failure) => {
      if (!isStopped) {
        const timer = setTimeout(start, pause);
        cancel = () => clearTimeout(timer);
        pause = Math.min(2 * pause, LONGEST_PAUSE_MS);
        listener.failure(failure);
      }
    };
    const onLine = (line: string) => {
      if (isStopped) {
        return;
      }
      let status;
      try {
        status = parseStatus(line);
      } catch (error) {
        listener.failure({ message: messageOf(error), needsSetUp: false });
        return;
      }
      pause = FIRST_PAUSE_MS;
      listener.status(status);
    };
    const start = () => {
      try {
        cancel = this.followOnce(onLine, retry);
      } catch (error) {
        retry({ message: messageOf(error), needsSetUp: true });
      }
    };
    start();
    return () => {
      isStopped = true;
      cancel();
    };
  }

  private followOnce(
    onLine: (line: string) => void,
    onEnd: (failure: Failure) => void,
  ): () => void {
    const program = this.locate();
    const child = spawn(program, ['status', '--json', '--follow'], {
      cwd: this.cwd,
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    let stderr = '';
    createInterface({ input: child.stdout }).on('line', onLine);
    child.stderr.on('data', (chunk: Buffer) => (stderr = (stderr + chunk.toString()).slice(-2000)));
    child.on('error', (error) => (stderr = error.message));
    child.on('close', (code) => {
      const tooOld = `${program} is too old for this extension. Install a newer one, or set holdfs.path`;
      const message =
        code === USAGE_ERROR ? tooOld : complaint(stderr) || '`holdfs status --follow` has ended';
      onEnd({ message, needsSetUp: code === USAGE_ERROR });
    });
    return () => child.kill();
  }

  private run(args: string[], input?: Uint8Array): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const options = { cwd: this.cwd, encoding: 'buffer', maxBuffer: MOST_BYTES } as const;
      const child = execFile(this.locate(), args, options, (error, stdout, stderr) => {
        if (error) {
          reject(new Error(complaint(stderr.toString()) || error.message));
        } else {
          resolve(stdout);
        }
      });
      // If holdfs ends before it has read everything, its status says why.
      child.stdin?.on('error', () => undefined).end(input);
    });
  }
}
