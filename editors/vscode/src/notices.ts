// Tells the user what became of their saves, which the IDE view cannot show.

import { readFile } from 'node:fs/promises';
import * as vscode from 'vscode';
import { addressOf } from './address';
import { likeliest, type Place, type Project, type Projects, type Update } from './projects';
import type { Held } from './queue';
import { editorPath, isSameText, pathBytes, shown } from './text';
import { APPROVE_OUTSIDE, names } from './words';

/** How long after a save its path may take to show in the queue, or to show anew there. */
const ARRIVAL_MS = 15_000;
const NEW_VERSION_MS = 3000;
/** Writes other than saves are told of together. Temporary files have gone by then. */
const GATHER_MS = 700;
const BETWEEN_WRITES_MS = 5000;

const COMMANDS = {
  'Open Held Version': 'holdfs.open',
  'Show Queue': 'holdfs.showQueue',
  Review: 'holdfs.review',
};
type Button = keyof typeof COMMANDS;

interface Save {
  isManual: boolean;
  before: readonly Held[];
}

/** What is remembered of a path, until it leaves the queue. */
interface Memory {
  /** The latest save, until it has been told of. */
  save?: Save;
  savedText?: string;
  toldAt: number;
  told: Set<string>;
}

const keyOf = (project: Project, path: string) => `${project.status.project}\0${path}`;
const contents = (versions: readonly Held[]) => versions.map(({ edit }) => edit.new?.blake3).join();

export class Notices {
  private readonly memories = new Map<string, Memory>();
  private readonly writes = new Map<string, { project: Project; path: string; at: number }>();
  private writesTimer: NodeJS.Timeout | undefined;
  private nextWritesAt = 0;

  constructor(private readonly projects: Projects) {}

  register(): vscode.Disposable[] {
    void this.projects
      .until(() => this.projects.all().length > 0, ARRIVAL_MS)
      .then(() => this.opened(vscode.window.tabGroups.activeTabGroup.activeTab));
    return [
      vscode.workspace.onWillSaveTextDocument((event) => this.willSave(event)),
      vscode.workspace.onDidSaveTextDocument((document) => this.saved(document)),
      vscode.window.tabGroups.onDidChangeTabs(({ opened }) =>
        opened.forEach((tab) => this.opened(tab)),
      ),
      this.projects.onDidChange((update) => update && this.updated(update)),
      { dispose: () => clearTimeout(this.writesTimer) },
    ];
  }

  private memory(project: Project, path: string): Memory {
    const memory = this.memories.get(keyOf(project, path)) ?? { toldAt: 0, told: new Set() };
    this.memories.set(keyOf(project, path), memory);
    return memory;
  }

  private willSave({ document, reason }: vscode.TextDocumentWillSaveEvent): void {
    const place = this.projects.placeOf(document.uri);
    if (place?.view) {
      const isManual = reason === vscode.TextDocumentSaveReason.Manual;
      this.memory(place.project, place.path).save = {
        isManual,
        before: place.project.queue.at(place.path),
      };
    }
  }

  private async saved(document: vscode.TextDocument): Promise<void> {
    const place = this.projects.placeOf(document.uri);
    if (!place?.view) {
      return;
    }
    const { project, path } = place;
    const memory = this.memory(project, path);
    // "Save without Formatting" gives no warning beforehand.
    const save = (memory.save = { isManual: true, before: project.queue.at(path), ...memory.save });
    const text = (memory.savedText = document.getText());
    const own = (versions: readonly Held[]) =>
      versions.filter(({ edit }) => edit.view === place.view && !edit.commit);
    const hasArrived = () => contents(own(project.queue.at(path))) !== contents(own(save.before));
    await this.projects.until(hasArrived, own(save.before).length ? NEW_VERSION_MS : ARRIVAL_MS);
    const held = own(project.queue.at(path)).length ? likeliest(place) : undefined;
    let outcome = 'is held until it is approved.';
    if (held && project.queue.at(path).filter(({ edit }) => !edit.commit).length > 1) {
      outcome = 'is held as an alternative to another version. Only one of them can land.';
    } else if (held && place.view === 'ide' && own(save.before).length > 0) {
      const content = await project.folder.program.show(held, 'held').catch(() => undefined);
      outcome =
        content && !isSameText(text, content) ? 'is held, merged with your earlier one.' : outcome;
    }
    if (memory.save !== save) {
      return;
    }
    delete memory.save;
    if (!held) {
      this.memories.delete(keyOf(project, path));
    } else if (save.isManual || !memory.told.has(outcome)) {
      memory.told.add(outcome);
      this.tell(place, `Your save of ${shown(held.edit.path)} ${outcome}`);
    }
  }

  private opened(tab: vscode.Tab | undefined): void {
    const place =
      tab?.input instanceof vscode.TabInputText ? this.projects.placeOf(tab.input.uri) : undefined;
    const edit = place?.view === 'ide' ? likeliest(place)?.edit : undefined;
    if (place && edit?.new && !edit.commit) {
      const seen = edit.old
        ? 'By this path it reads as last approved'
        : 'It is new, so this path does not show its text';
      this.tell(place, `${shown(edit.path)} has a held version. ${seen}.`);
    }
  }

  private updated({ project, arrived, left }: Update): void {
    for (const { edit } of this.projects.hasView('ide') ? arrived : []) {
      const path = editorPath(edit.path);
      if (edit.view === 'ide' && !this.memories.get(keyOf(project, path))?.save) {
        this.writes.set(keyOf(project, path), { project, path, at: Date.now() });
        this.writesTimer ??= setTimeout(
          () => this.tellWrites(),
          Math.max(GATHER_MS, this.nextWritesAt - Date.now()),
        );
      }
    }
    // Without the journal there is nothing sure to say.
    this.tellRejected(project, left).catch(() => undefined);
    for (const path of left.map(({ edit }) => editorPath(edit.path))) {
      if (!project.queue.at(path).length && !this.memories.get(keyOf(project, path))?.save) {
        this.memories.delete(keyOf(project, path));
      }
    }
  }

  /** Tells of what git, the explorer or the editor's agent wrote. Each of them saw it succeed. */
  private tellWrites(): void {
    const places = [...this.writes.values()].flatMap(({ project, path, at }): Place[] => {
      const versions = project.queue.at(path).filter(({ edit }) => edit.view === 'ide');
      const isOwnEdit = versions.some(({ change }) => project.amended.has(change.id));
      const isTold = (this.memories.get(keyOf(project, path))?.toldAt ?? 0) >= at;
      return versions.length && !isOwnEdit && !isTold ? [{ project, path, view: 'ide' }] : [];
    });
    this.writes.clear();
    this.writesTimer = undefined;
    const [first] = places;
    if (first) {
      this.nextWritesAt = Date.now() + BETWEEN_WRITES_MS;
      const paths = names(places.map(({ path }) => path));
      const message = `A change to ${paths} is held. It takes effect only when it is approved.`;
      this.tell(first, message, places.length > 1 ? 'Show Queue' : undefined);
    }
  }

  private async tellRejected(project: Project, left: readonly Held[]): Promise<void> {
    const lost = await (project.status.jailed
      ? this.undone(project, left)
      : rejected(project, left));
    if (lost.length > 0) {
      const paths = names(lost.map(({ edit }) => edit.path));
      const what = lost.every(({ edit }) => edit.shelved) ? 'An earlier version of your' : 'Your';
      const message = project.status.jailed
        ? `Your save of ${paths} has left the queue without landing. If it was rejected, \`holdfs undo --rejected\` outside the editor brings it back.`
        : `${what} change to ${paths} was rejected. \`holdfs undo --rejected\` brings it back.`;
      void vscode.window.showWarningMessage(message);
    }
  }

  /** A jail cannot read the journal. There, a file that has lost its saved text did not land. */
  private async undone(project: Project, left: readonly Held[]): Promise<Held[]> {
    const checks = left.map(async (held) => {
      const memory = this.memories.get(keyOf(project, editorPath(held.edit.path)));
      const text = memory?.save ? undefined : memory?.savedText;
      if (text === undefined) {
        return [];
      }
      const content = await readFile(
        pathBytes(`${project.status.project}/${held.edit.path}`),
      ).catch(() => undefined);
      return content && isSameText(text, content) ? [] : [held];
    });
    return (await Promise.all(checks)).flat();
  }

  private tell(place: Place, message: string, button: Button = 'Open Held Version'): void {
    this.memory(place.project, place.path).toldAt = Date.now();
    const answer = place.project.status.jailed
      ? vscode.window.showWarningMessage(`${message} ${APPROVE_OUTSIDE}`, button)
      : vscode.window.showWarningMessage<Button>(message, button, 'Review');
    void answer.then((choice) => {
      const held = likeliest(place);
      const target = held
        ? { address: addressOf(place.project, held) }
        : { root: place.project.status.project };
      return choice && vscode.commands.executeCommand(COMMANDS[choice], target);
    });
  }
}

async function rejected(project: Project, left: readonly Held[]): Promise<Held[]> {
  const own = left.filter(
    ({ change, edit }) => edit.view === 'ide' || project.amended.has(change.id),
  );
  const ids = own.length > 0 ? await project.folder.program.justRejected() : new Set();
  return own.filter(({ change }) => ids.has(change.id));
}
