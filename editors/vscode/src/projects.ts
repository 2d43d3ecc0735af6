// What holdfs says of each folder of the workspace. Folders of one project share its queue.

import { homedir } from 'node:os';
import * as path from 'node:path';
import * as vscode from 'vscode';
import { isWithin, locate } from './locate';
import { type Failure, Program } from './program';
import { type Difference, type Held, Queue } from './queue';
import type { Status, View } from './status';
import { editorPath } from './text';
import { until } from './until';

export interface Project {
  status: Status;
  /** The folder whose reports are used, and where commands run. */
  folder: Folder;
  readonly queue: Queue;
  /** The ids that this window's own edits of held files were given. */
  readonly amended: Set<string>;
}

interface Folder {
  readonly uri: vscode.Uri;
  readonly program: Program;
  status?: Status;
  failure?: Failure;
}

/** Where a file of the workspace is in its project. */
export interface Place {
  project: Project;
  path: string;
  /** The view through which the editor has it, or null on the real tree. */
  view: View | null;
}

export interface Update extends Difference {
  project: Project;
}

/** A setting as the user has it. A workspace has no say in which programs run. */
export function userSetting(name: 'path' | 'shell'): string | undefined {
  const value = vscode.workspace.getConfiguration('holdfs').inspect(name)?.globalValue;
  return typeof value === 'string' && value !== '' ? value : undefined;
}

function localFolders(): vscode.Uri[] {
  return (vscode.workspace.workspaceFolders ?? [])
    .map(({ uri }) => uri)
    .filter((uri) => uri.scheme === 'file');
}

export function findHoldfs(): string {
  const folders = localFolders().map((uri) => uri.fsPath);
  return locate({ setting: userSetting('path'), env: process.env, home: homedir(), folders });
}

/** The version that a person at this place most likely means: their own, and their latest. */
export function likeliest({ project, path, view }: Place): Held | undefined {
  const rank = ({ edit }: Held) =>
    (edit.commit === null ? 0 : 4) + (edit.view === view ? 0 : 2) + (edit.shelved ? 1 : 0);
  return [...project.queue.at(path)].sort((one, other) => rank(one) - rank(other))[0];
}

export class Projects implements vscode.Disposable {
  private readonly stops = new Map<Folder, () => void>();
  private readonly byRoot = new Map<string, Project>();
  private readonly changed = new vscode.EventEmitter<Update | undefined>();
  /** Has an update if a queue that was already known has changed. */
  readonly onDidChange = this.changed.event;

  /** Follows the workspace's folders as they are now, with holdfs as it is now. */
  restart(): void {
    this.dispose();
    // The home directory cannot be in a project.
    const uris = localFolders().filter((uri) => !isWithin(uri.fsPath, homedir()));
    for (const [root, project] of this.byRoot) {
      if (!uris.some((uri) => uri.fsPath === project.folder.uri.fsPath)) {
        this.byRoot.delete(root);
      }
    }
    for (const uri of uris) {
      const folder: Folder = { uri, program: new Program(findHoldfs, uri.fsPath) };
      const stop = folder.program.follow({
        status: (status) => this.accept(folder, status),
        failure: (failure) => {
          folder.failure = failure;
          this.changed.fire(undefined);
        },
      });
      this.stops.set(folder, stop);
    }
    this.changed.fire(undefined);
  }

  dispose(): void {
    this.stops.forEach((stop) => stop());
    this.stops.clear();
  }

  all(): Project[] {
    return [...this.byRoot.values()];
  }

  withRoot(root: string): Project | undefined {
    return this.byRoot.get(root);
  }

  heldCount(): number {
    return this.all().reduce((sum, { status }) => sum + status.held_count, 0);
  }

  failure(): Failure | undefined {
    return this.folders().find((folder) => folder.failure)?.failure;
  }

  isStarting(): boolean {
    return this.folders().some((folder) => !folder.status && !folder.failure);
  }

  hasView(view: View): boolean {
    return this.folders().some((folder) => folder.status?.here?.view === view);
  }

  isJailed(): boolean {
    return this.all().some((project) => project.status.jailed);
  }

  placeOf(uri: vscode.Uri): Place | undefined {
    const around = this.folders().filter(
      (folder) => uri.scheme === 'file' && isWithin(folder.uri.fsPath, uri.fsPath),
    );
    const [folder] = around.sort((one, other) => other.uri.fsPath.length - one.uri.fsPath.length);
    const here = folder?.status?.here;
    const project = folder?.status && this.byRoot.get(folder.status.project);
    if (!here || !project) {
      return undefined;
    }
    const beneath = path.relative(folder.uri.fsPath, uri.fsPath);
    return { project, path: path.join(editorPath(here.path), beneath), view: here.view };
  }

  until(condition: () => boolean, milliseconds: number): Promise<boolean> {
    return until(this.onDidChange, condition, milliseconds);
  }

  private folders(): Folder[] {
    return [...this.stops.keys()];
  }

  private accept(folder: Folder, status: Status): void {
    folder.status = status;
    delete folder.failure;
    const known = this.byRoot.get(status.project);
    // Two followers of one project are not in step, so the queue takes the reports of only one.
    if (known && known.folder !== folder && this.stops.has(known.folder) && !known.folder.failure) {
      this.changed.fire(undefined);
      return;
    }
    const project = known ?? { status, folder, queue: new Queue(), amended: new Set<string>() };
    Object.assign(project, { status, folder });
    this.byRoot.set(status.project, project);
    const difference = project.queue.update(status.held);
    this.changed.fire(known && { project, ...difference });
  }
}
