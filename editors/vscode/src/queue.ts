// Follows each held file from one status to the next, although its change's id does not last.

import type { Change, Edit } from './status';
import { editorPath } from './text';

/** One held version of one path. */
export interface Held {
  change: Change;
  edit: Edit;
  /** Tells a view's alternatives for one path apart. It stays the same when one is written again. */
  slot: number;
}

export interface Difference {
  /** Versions that are new to the queue, or have new content. */
  arrived: Held[];
  /** Versions that have gone, with nothing in their place. */
  left: Held[];
}

/** A path can be in a change several times, in commits. `holdfs show` gives the last. */
export function lastEdits(change: Change): Edit[] {
  return [...new Map(change.edits.map((edit) => [edit.path, edit])).values()];
}

function hasSameContent(one: Held, other: Held): boolean {
  return (
    one.edit.new?.blake3 === other.edit.new?.blake3 && one.edit.new?.mode === other.edit.new?.mode
  );
}

// How a version is known again, surest first.
const LIKENESSES = [
  (one: Held, other: Held) => one.change.id === other.change.id,
  hasSameContent,
  () => true,
];

export class Queue {
  /** By the path as the editor knows it. */
  private byPath = new Map<string, Held[]>();

  paths(): Iterable<string> {
    return this.byPath.keys();
  }

  at(path: string): readonly Held[] {
    return this.byPath.get(path) ?? [];
  }

  find(listed: string, isWanted: (held: Held) => boolean): Held | undefined {
    return this.at(editorPath(listed)).find((held) => held.edit.path === listed && isWanted(held));
  }

  update(changes: readonly Change[]): Difference {
    const before = this.byPath;
    this.byPath = new Map();
    for (const change of changes) {
      for (const edit of lastEdits(change)) {
        const path = editorPath(edit.path);
        this.byPath.set(path, [...this.at(path), { change, edit, slot: -1 }]);
      }
    }
    const difference: Difference = { arrived: [], left: [] };
    for (const path of new Set([...before.keys(), ...this.paths()])) {
      assignSlots(before.get(path) ?? [], this.at(path), difference);
    }
    return difference;
  }
}

function assignSlots(before: readonly Held[], now: readonly Held[], difference: Difference): void {
  const unmatched = new Set(before);
  const fresh = new Set(now);
  for (const isLike of LIKENESSES) {
    for (const held of fresh) {
      const earlier = [...unmatched].find(
        (old) =>
          old.edit.path === held.edit.path && old.edit.view === held.edit.view && isLike(old, held),
      );
      if (earlier) {
        held.slot = earlier.slot;
        unmatched.delete(earlier);
        fresh.delete(held);
        if (!hasSameContent(earlier, held)) {
          difference.arrived.push(held);
        }
      }
    }
  }
  for (const held of fresh) {
    const siblings = now.filter((other) => other.edit.view === held.edit.view);
    held.slot = Math.max(...siblings.map((other) => other.slot)) + 1;
    difference.arrived.push(held);
  }
  difference.left.push(...unmatched);
}
