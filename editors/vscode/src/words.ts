// Says what a change is, in words that need no manual. Every result is safe to display.

import { lastEdits } from './queue';
import type { Change, Edit } from './status';
import { count, shown } from './text';

const MOST_DETAILS = 5;
const WHEN: Record<string, string> = {
  open: 'Takes effect unasked, when you open the project',
  routine: 'Takes effect at a commit, an install or a build',
  explicit: 'Takes effect when you run it by name',
  instructs: 'Instructs the next agent that reads it',
};

export const APPROVE_OUTSIDE =
  'This editor is in a jail. To approve or reject, run `holdfs review` in the project, in a terminal outside the editor.';

export function names(all: readonly string[]): string {
  const paths = [...new Set(all)];
  const first = paths.slice(0, 3).map(shown).join(', ');
  return paths.length > 3 ? `${first} and ${paths.length - 3} more` : first;
}

export function subject(change: Change): string {
  if (change.tree !== null) {
    return `${shown(change.tree)}/`;
  }
  return (
    names(change.paths) || names(change.commits?.map((commits) => commits.ref) ?? []) || 'commits'
  );
}

export function origin({ edits: [edit] }: Change): string {
  if (edit?.shelved) {
    return 'an earlier version';
  }
  return edit?.view === 'ide' ? 'from the editor' : 'from the agent view';
}

export function action(edit: Edit): string {
  const isExecutable = (mode = 0) => (mode & 0o111) !== 0;
  const words = [edit.new === null ? 'deleted' : edit.old === null ? 'new' : 'changed'];
  if (edit.new && edit.new.kind !== 'file') {
    words.push(edit.new.kind === 'dir' ? 'directory' : shown(edit.new.kind));
  } else if (isExecutable(edit.new?.mode) && !isExecutable(edit.old?.mode)) {
    words.push('made executable');
  }
  if (edit.commit !== null) {
    words.push('only in a commit');
  }
  if (edit.conflict) {
    words.push('in conflict');
  }
  return words.join(', ');
}

export interface Note {
  icon: 'info' | 'warning' | 'git-commit';
  text: string;
}

export function notes(change: Change): Note[] {
  const all: Note[] = [];
  const add = (icon: Note['icon'], text: string) => all.push({ icon, text: shown(text) });
  if (change.conflict) {
    add('warning', 'Conflict: the real file has changed since this was held');
  }
  if (change.alternatives.length > 0) {
    add(
      'warning',
      `Has ${count(change.alternatives.length, 'alternative')}: only one version can land`,
    );
  }
  add('info', change.tool ? `${change.reason} (${change.tool})` : change.reason);
  add('info', WHEN[change.trigger] ?? change.trigger);
  change.effects?.slice(0, MOST_DETAILS).forEach((effect) => add('info', effect.text));
  for (const commits of change.commits ?? []) {
    add('git-commit', `${commits.ref} waits with ${count(commits.count, 'commit')}`);
    commits.newest.slice(0, MOST_DETAILS).forEach((commit) => add('git-commit', commit.subject));
  }
  if (change.edit_count > change.edits.length) {
    add('info', `Only ${count(lastEdits(change).length, 'path')} of it can be listed in a jail`);
  }
  return all;
}
