// Shows at a glance what is held: in the explorer, on tabs and in the status bar.

import { dirname } from 'node:path';
import * as vscode from 'vscode';
import type { Project, Projects } from './projects';
import { count, shown } from './text';

const COLOUR = new vscode.ThemeColor('list.warningForeground');

export class Marks implements vscode.FileDecorationProvider {
  private readonly changed = new vscode.EventEmitter<undefined>();
  readonly onDidChangeFileDecorations = this.changed.event;
  private readonly item = vscode.window.createStatusBarItem(
    'holdfs',
    vscode.StatusBarAlignment.Left,
  );
  /** The editor passes a mark upward only from files that it has listed, so folders get their own. */
  private foldersWithHeld = new Map<Project, Set<string>>();

  constructor(private readonly projects: Projects) {}

  register(): vscode.Disposable[] {
    this.item.name = 'holdfs';
    this.item.command = 'holdfs.showQueue';
    return [
      this.item,
      vscode.window.registerFileDecorationProvider(this),
      vscode.window.onDidChangeActiveTextEditor(() => this.markActiveEditor()),
      this.projects.onDidChange(() => this.refresh()),
    ];
  }

  provideFileDecoration(uri: vscode.Uri): vscode.FileDecoration | undefined {
    const place = this.projects.placeOf(uri);
    if (place?.project.queue.at(place.path).length) {
      return new vscode.FileDecoration('H', 'Has a held version', COLOUR);
    }
    if (place && this.foldersWithHeld.get(place.project)?.has(place.path)) {
      return new vscode.FileDecoration('h', 'Contains held files', COLOUR);
    }
    return undefined;
  }

  private refresh(): void {
    this.foldersWithHeld = new Map(
      this.projects.all().map((project) => [project, foldersOf(project.queue.paths())]),
    );
    this.changed.fire(undefined);
    this.markActiveEditor();

    const failure = this.projects.failure();
    const held = this.projects.heldCount();
    const needsAttention = held > 0 || failure !== undefined;
    this.item.text = failure ? '$(warning) holdfs: no status' : `$(shield) ${held} held`;
    this.item.tooltip = failure
      ? shown(failure.message)
      : `holdfs is holding ${count(held, 'change')}`;
    this.item.backgroundColor = needsAttention
      ? new vscode.ThemeColor('statusBarItem.warningBackground')
      : undefined;
    const isInUse =
      needsAttention || this.projects.hasView('ide') || this.projects.hasView('agent');
    if (isInUse) {
      this.item.show();
    } else {
      this.item.hide();
    }
    setContext('inUse', isInUse);
    setContext('jailed', this.projects.isJailed());
  }

  private markActiveEditor(): void {
    const uri = vscode.window.activeTextEditor?.document.uri;
    const place = uri && this.projects.placeOf(uri);
    setContext('activeFileIsHeld', Boolean(place?.project.queue.at(place.path).length));
  }
}

function setContext(name: string, value: boolean): void {
  void vscode.commands.executeCommand('setContext', `holdfs.${name}`, value);
}

function foldersOf(paths: Iterable<string>): Set<string> {
  const folders = new Set<string>();
  for (const path of paths) {
    for (let folder = dirname(path); !folders.has(folder); folder = dirname(folder)) {
      folders.add(folder);
    }
  }
  return folders;
}
