// Held files under their own scheme: `holdfs show` reads them, and `holdfs amend` saves them.

import * as vscode from 'vscode';
import { addressOf, lookUp, parseUri, SCHEME, uriOf } from './address';
import { MOST_BYTES, type Side } from './program';
import type { Project, Projects, Update } from './projects';
import type { Held } from './queue';
import { isSameText, messageOf, shown } from './text';

const START_MS = 15_000;
/** How long a command that failed waits for the status that has its change's new id. */
const NEW_ID_MS = 2000;
const ATTEMPTS = 4;

interface Found {
  project: Project;
  held: Held;
  side: Side;
}

interface Opened {
  uri: vscode.Uri;
  mtime: number;
  /** What was last read for the editor. It ignores that if somebody has typed meanwhile. */
  read?: Buffer;
  /** The version that the document's text started from. A save may replace only this. */
  base?: Buffer;
}

class ChangedMeanwhile extends Error {
  constructor(readonly current: Buffer) {
    super('The held version has changed since you opened it.');
  }
}

function whyReadOnly({ project, held: { edit }, side }: Found): string | undefined {
  if (project.status.jailed) {
    return 'In a jail, edit the file by its ordinary path.';
  }
  const isHeldFile = side === 'held' && edit.new?.kind === 'file' && edit.commit === null;
  return isHeldFile ? undefined : 'Only a held file can be edited here.';
}

export class HeldFiles implements vscode.FileSystemProvider {
  private readonly opened = new Map<string, Opened>();
  private readonly changed = new vscode.EventEmitter<vscode.FileChangeEvent[]>();
  readonly onDidChangeFile = this.changed.event;

  constructor(private readonly projects: Projects) {}

  register(): vscode.Disposable[] {
    return [
      vscode.workspace.registerFileSystemProvider(SCHEME, this, { isCaseSensitive: true }),
      vscode.workspace.onDidOpenTextDocument((document) =>
        this.noteBase(document, () => !document.isDirty),
      ),
      vscode.workspace.onDidChangeTextDocument(({ document }) =>
        this.noteBase(document, (read) => isSameText(document.getText(), read)),
      ),
      vscode.workspace.onDidCloseTextDocument(({ uri }) => this.forget(uri)),
      this.projects.onDidChange((update) => this.follow(update)),
    ];
  }

  async stat(uri: vscode.Uri): Promise<vscode.FileStat> {
    // A save can take a file out of the queue, and the editor looks at the file after each save.
    const found = this.opened.has(uri.toString()) ? this.lookUp(uri) : await this.find(uri);
    const permissions =
      found && whyReadOnly(found) ? { permissions: vscode.FilePermission.Readonly } : {};
    // The editor's own check before a save notices only a change of size. `writeFile` compares
    // the content, and with one size for all versions the user is not asked twice.
    return {
      type: vscode.FileType.File,
      ctime: 0,
      mtime: this.entry(uri).mtime,
      size: 0,
      ...permissions,
    };
  }

  async readFile(uri: vscode.Uri): Promise<Uint8Array> {
    const read = await this.withCurrentId(uri, ({ project, held, side }) => {
      if (((side === 'held' ? held.edit.new : held.edit.old)?.size ?? 0) > MOST_BYTES) {
        throw new Error(
          `This file is larger than ${MOST_BYTES >> 20} MiB. \`holdfs show\` prints it.`,
        );
      }
      return project.folder.program.show(held, side);
    });
    this.entry(uri).read = read;
    return read;
  }

  async writeFile(uri: vscode.Uri, content: Uint8Array): Promise<void> {
    await this.withCurrentId(uri, async (found) => {
      const { project, held } = found;
      const refusal = whyReadOnly(found);
      if (refusal) {
        throw new Error(refusal);
      }
      const entry = this.entry(uri);
      const current = await project.folder.program.show(held, 'held');
      if (!entry.base?.equals(current)) {
        throw new ChangedMeanwhile(current);
      }
      // The id stands for what was just compared, so holdfs refuses if that has changed again.
      project.amended.add(await project.folder.program.amend(held, content));
      entry.base = entry.read = Buffer.from(content);
    });
  }

  /** Has the editor read these again. The real tree can change with no word from holdfs. */
  refresh(uris: readonly vscode.Uri[]): void {
    for (const entry of uris.flatMap((uri) => this.opened.get(uri.toString()) ?? [])) {
      entry.mtime = Math.max(Date.now(), entry.mtime + 1);
      this.changed.fire([{ type: vscode.FileChangeType.Changed, uri: entry.uri }]);
    }
  }

  watch(): vscode.Disposable {
    return vscode.Disposable.from();
  }

  readDirectory(): [] {
    return [];
  }

  createDirectory = refuse;
  delete = refuse;
  rename = refuse;

  private entry(uri: vscode.Uri): Opened {
    const entry = this.opened.get(uri.toString()) ?? { uri, mtime: Date.now() };
    this.opened.set(uri.toString(), entry);
    return entry;
  }

  private noteBase(document: vscode.TextDocument, hasTaken: (read: Buffer) => boolean): void {
    const entry = this.opened.get(document.uri.toString());
    if (entry?.read && entry.read !== entry.base && hasTaken(entry.read)) {
      entry.base = entry.read;
    }
  }

  private forget(uri: vscode.Uri): void {
    // A change of language closes a document and opens it again.
    if (uri.scheme === SCHEME && !tabsOf(uri).length) {
      this.opened.delete(uri.toString());
    }
  }

  private follow(update: Update | undefined): void {
    if (update) {
      const { project, left } = update;
      const uris = [...this.opened.values()].map(({ uri }) => uri);
      this.refresh(uris.filter((uri) => this.lookUp(uri)?.project === project));
      const gone = new Set(
        uris.length ? left.map((held) => uriOf(addressOf(project, held), 'held').toString()) : [],
      );
      const tabs = uris.filter((uri) => gone.has(uri.toString())).flatMap(tabsOf);
      void vscode.window.tabGroups.close(tabs.filter((tab) => !tab.isDirty));
    }
  }

  private lookUp(uri: vscode.Uri): Found | undefined {
    const parsed = parseUri(uri);
    const found = parsed && lookUp(this.projects, parsed.address);
    return found && { ...found, side: parsed.side };
  }

  private async find(uri: vscode.Uri): Promise<Found> {
    // The editor restores its tabs before holdfs has answered.
    await this.projects.until(() => !this.projects.isStarting(), START_MS);
    const found = this.lookUp(uri);
    if (!found) {
      throw vscode.FileSystemError.FileNotFound('This version is no longer held.');
    }
    return found;
  }

  /** Tries again if the change gets a new id, as it does when any of its paths is written. */
  private async withCurrentId<T>(
    uri: vscode.Uri,
    action: (found: Found) => Promise<T>,
  ): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      const found = await this.find(uri);
      try {
        return await action(found);
      } catch (error) {
        if (error instanceof ChangedMeanwhile) {
          void this.offerOverwrite(uri, found.held, error.current);
          throw new vscode.FileSystemError(error.message);
        }
        const hasNewId = () => this.lookUp(uri)?.held.change.id !== found.held.change.id;
        if (attempt === ATTEMPTS || !(await this.projects.until(hasNewId, NEW_ID_MS))) {
          throw new vscode.FileSystemError(shown(messageOf(error)));
        }
      }
    }
  }

  private async offerOverwrite(uri: vscode.Uri, held: Held, current: Buffer): Promise<void> {
    const message = `${shown(held.edit.path)} was written again while you edited it, so your text is not saved.`;
    let choice = await vscode.window.showWarningMessage(message, 'Compare', 'Overwrite');
    if (choice === 'Compare') {
      await vscode.commands.executeCommand('workbench.files.action.compareWithSaved', uri);
      choice = await vscode.window.showWarningMessage(message, 'Overwrite');
    }
    if (choice === 'Overwrite') {
      this.entry(uri).base = current;
      await (await vscode.workspace.openTextDocument(uri)).save();
    }
  }
}

function refuse(): never {
  throw vscode.FileSystemError.NoPermissions('Held files can only be read and edited here.');
}

function tabsOf(uri: vscode.Uri): vscode.Tab[] {
  return vscode.window.tabGroups.all
    .flatMap((group) => group.tabs)
    .filter(({ input }) => {
      const diffed = input instanceof vscode.TabInputTextDiff ? input.modified : undefined;
      return (
        (input instanceof vscode.TabInputText ? input.uri : diffed)?.toString() === uri.toString()
      );
    });
}
