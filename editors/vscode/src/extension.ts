// The editor's entry point.

import * as vscode from 'vscode';
import { registerCommands } from './commands';
import { HeldFiles } from './files';
import { keepDebuggerFromKilling, warnOfUnjailed } from './jail';
import { Marks } from './marks';
import { Notices } from './notices';
import { Projects } from './projects';
import { shown } from './text';
import { QueueTree } from './tree';

export function activate({ subscriptions }: vscode.ExtensionContext): void {
  const projects = new Projects();
  const files = new HeldFiles(projects);
  subscriptions.push(
    projects,
    ...files.register(),
    ...new Marks(projects).register(),
    ...new Notices(projects).register(),
    ...new QueueTree(projects).register(),
    ...registerCommands(projects, files),
    ...warnOfUnjailed(projects),
    keepDebuggerFromKilling(),
    warnOfSetUp(projects),
    vscode.workspace.onDidChangeWorkspaceFolders(() => projects.restart()),
    vscode.workspace.onDidChangeConfiguration((event) => {
      if (event.affectsConfiguration('holdfs.path')) {
        projects.restart();
      }
    }),
  );
  projects.restart();
}

/** Says once what only the user can put right. */
function warnOfSetUp(projects: Projects): vscode.Disposable {
  const told = new Set<string>();
  const tell = (message: string) => {
    if (!told.has(message)) {
      told.add(message);
      void vscode.window.showErrorMessage(message);
    }
  };
  return projects.onDidChange(() => {
    const failure = projects.failure();
    if (failure?.needsSetUp) {
      tell(`Held files cannot be shown: ${shown(failure.message)}.`);
    }
    if (projects.hasView('agent') && projects.all().length > 0 && !projects.isJailed()) {
      tell(
        'This folder is an agent view, so the editor can run what is held. Open the IDE view, which `holdfs mount` prints.',
      );
    }
  });
}
