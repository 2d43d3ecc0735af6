// A project's real tree, and its queue.

import assert from 'node:assert/strict';

import { Dir } from './shell.ts';
import { eventually } from './wait.ts';

/** The fields of `holdfs status --json` that the scenarios read. */
export interface Change {
  id: string;
  paths: string[];
  conflict: boolean;
}

export class Project extends Dir {
  /** Mounts the IDE view. */
  mount(options = ''): Dir {
    return new Dir(this.sh(`holdfs mount ${options}`), this.env);
  }

  changes(): Change[] {
    return (JSON.parse(this.sh('holdfs status --json')) as { held: Change[] }).held;
  }

  /** Every path in the queue, in order. */
  held(): string[] {
    return this.changes()
      .flatMap((change) => change.paths)
      .sort();
  }

  /** Waits until the queue has exactly these paths. */
  async holds(...paths: string[]): Promise<void> {
    await eventually(() => {
      assert.deepEqual(this.held(), paths.toSorted());
    });
  }

  /** The one change that has this path. */
  change(path: string): Change {
    const [change, ...others] = this.changes().filter(({ paths }) => paths.includes(path));
    assert.ok(change, `${path} is not held`);
    assert.deepEqual(others, [], `${path} is in several changes`);
    return change;
  }

  /** The held text of a path, in each change that has it. */
  heldTexts(path: string): string[] {
    const changes = this.changes().filter(({ paths }) => paths.includes(path));
    return changes.map(({ id }) => this.sh(`holdfs show ${id} '${path}'`));
  }

  rejectAll(): void {
    if (this.changes().length > 0) this.sh('holdfs reject --all --yes');
  }

  approve(path: string): void {
    this.sh(`holdfs approve ${this.change(path).id}`);
  }

  reject(path: string): void {
    this.sh(`holdfs reject ${this.change(path).id}`);
  }
}
