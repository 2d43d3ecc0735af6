// The queue as a view: each change, with its paths and why it is held.

import { basename } from 'node:path';
import * as vscode from 'vscode';
import { type Address, addressOf } from './address';
import type { Project, Projects } from './projects';
import { lastEdits } from './queue';
import type { Change, Edit } from './status';
import { count, shown } from './text';
import { action, APPROVE_OUTSIDE, notes, origin, subject } from './words';

/** A longer queue, or a change with more paths, starts folded. */
const MOST_UNFOLDED = 8;
const { Collapsed, Expanded } = vscode.TreeItemCollapsibleState;

interface Row extends vscode.TreeItem {
  children?: () => Row[];
  address?: Address;
}

export class QueueTree implements vscode.TreeDataProvider<Row> {
  private readonly changed = new vscode.EventEmitter<undefined>();
  readonly onDidChangeTreeData = this.changed.event;

  constructor(private readonly projects: Projects) {}

  register(): vscode.Disposable[] {
    const view = vscode.window.createTreeView('holdfs.queue', { treeDataProvider: this });
    let listed = '';
    const refresh = () => {
      const value = this.projects.heldCount();
      view.badge = { value, tooltip: `${count(value, 'change')} held` };
      view.message = this.message();
      // The editor loses a click on a row that it is drawing anew, so it draws only what has changed.
      const now = JSON.stringify(
        this.projects.all().map(({ status }) => [status.project, status.held_count, status.held]),
      );
      if (now !== listed) {
        listed = now;
        this.changed.fire(undefined);
      }
    };
    return [view, this.projects.onDidChange(refresh)];
  }

  getTreeItem(row: Row): vscode.TreeItem {
    return row;
  }

  getChildren(row?: Row): Row[] {
    if (row) {
      return row.children?.() ?? [];
    }
    const projects = this.projects.all();
    return projects.length === 1
      ? projects.flatMap(changeRows)
      : projects.filter(holdsAny).map(projectRow);
  }

  private message(): string {
    const failure = this.projects.failure();
    if (failure) {
      return `What is held is not known just now: ${shown(failure.message)}.`;
    }
    if (this.projects.heldCount() === 0) {
      return 'Nothing is held.';
    }
    return this.projects.isJailed() ? APPROVE_OUTSIDE : '';
  }
}

function holdsAny({ status }: Project): boolean {
  return status.held_count > 0;
}

function projectRow(project: Project): Row {
  return {
    label: shown(basename(project.status.project)),
    tooltip: shown(project.status.project),
    collapsibleState: Expanded,
    children: () => changeRows(project),
  };
}

function changeRows(project: Project): Row[] {
  const { held, held_count: total } = project.status;
  const rows = held.map((change): Row => {
    const why = notes(change);
    return {
      label: subject(change),
      description: origin(change),
      tooltip: [subject(change), ...why.map(({ text }) => text)].join('\n'),
      collapsibleState:
        Math.max(held.length, change.edits.length) > MOST_UNFOLDED ? Collapsed : Expanded,
      children: () => [
        ...why.map(({ icon, text }) => ({
          label: text,
          tooltip: text,
          iconPath: new vscode.ThemeIcon(icon),
        })),
        ...lastEdits(change).flatMap((edit) => pathRow(project, change, edit) ?? []),
      ],
    };
  });
  return total > held.length
    ? [...rows, { label: `and ${count(total - held.length, 'more change')}` }]
    : rows;
}

function pathRow(project: Project, change: Change, edit: Edit): Row | undefined {
  const held = project.queue.find(edit.path, (other) => other.change.id === change.id);
  if (!held) {
    return undefined;
  }
  const address = addressOf(project, held);
  const row = {
    label: shown(edit.path),
    description: action(edit),
    tooltip: `${shown(edit.path)}: ${action(edit)}`,
  };
  if (edit.withheld || !['file', 'symlink'].includes((edit.new ?? edit.old)?.kind ?? '')) {
    return { ...row, iconPath: new vscode.ThemeIcon(edit.withheld ? 'lock' : 'folder') };
  }
  const command = {
    command: 'holdfs.diff',
    title: 'Compare with the Real Version',
    arguments: [{ address }],
  };
  return { ...row, address, command, contextValue: 'path', iconPath: new vscode.ThemeIcon('diff') };
}
