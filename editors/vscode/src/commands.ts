// What the palette, the menus and the buttons do. None of them approves or rejects.

import { basename } from 'node:path';
import * as vscode from 'vscode';
import { type Address, addressOf, lookUp, parseUri, uriOf } from './address';
import type { HeldFiles } from './files';
import { jailedTerminal, setUp, takeDown } from './jail';
import { findHoldfs, likeliest, type Projects } from './projects';
import { messageOf, shown } from './text';
import { APPROVE_OUTSIDE } from './words';

/** A menu passes a file, the queue and the notices pass an address, and the palette passes nothing. */
type Target = vscode.Uri | { address?: Address; root?: string } | undefined;

function addressFor(
  projects: Projects,
  target: Target = vscode.window.activeTextEditor?.document.uri,
): Address {
  const place = target instanceof vscode.Uri ? projects.placeOf(target) : undefined;
  const held = place && likeliest(place);
  const given = target instanceof vscode.Uri ? parseUri(target)?.address : target?.address;
  const address = held ? addressOf(place.project, held) : given;
  if (!address || !lookUp(projects, address)) {
    throw new Error('This file has no held version.');
  }
  return address;
}

async function diff(files: HeldFiles, address: Address): Promise<void> {
  const sides = [uriOf(address, 'real'), uriOf(address, 'held')];
  files.refresh(sides);
  await vscode.commands.executeCommand(
    'vscode.diff',
    ...sides,
    `${shown(basename(address.path))} (real ↔ held)`,
  );
}

async function pick(
  folders: readonly vscode.Uri[],
  purpose: string,
): Promise<vscode.Uri | undefined> {
  if (folders.length === 0) {
    throw new Error('Open a project first.');
  }
  const items = folders.map((uri) => ({
    label: shown(basename(uri.fsPath)),
    description: shown(uri.fsPath),
    uri,
  }));
  return (
    items.length > 1 ? await vscode.window.showQuickPick(items, { placeHolder: purpose }) : items[0]
  )?.uri;
}

async function review(projects: Projects, target: Target): Promise<void> {
  if (projects.isJailed()) {
    throw new Error(APPROVE_OUTSIDE);
  }
  const shellPath = findHoldfs();
  const root = target instanceof vscode.Uri ? undefined : (target?.address?.root ?? target?.root);
  const named = projects
    .all()
    .filter(({ status }) => root === undefined || status.project === root);
  const holding = named.filter(({ status }) => status.held_count > 0);
  if (holding.length === 0) {
    const failure = projects.failure();
    void vscode.window.showInformationMessage(
      failure ? shown(failure.message) : 'Nothing is held.',
    );
    return;
  }
  const cwd = await pick(
    holding.map(({ folder }) => folder.uri),
    'The project to review',
  );
  if (cwd) {
    // The panel is too low for the review's screen.
    const location = vscode.TerminalLocation.Editor;
    const options = {
      name: 'holdfs review',
      shellPath,
      shellArgs: ['review'],
      cwd,
      location,
      isTransient: true,
    };
    const terminal = vscode.window.createTerminal(options);
    // Before its process has started, the tab cannot take the keyboard.
    await terminal.processId;
    terminal.show();
  }
}

async function terminalOptions(projects: Projects): Promise<vscode.TerminalOptions> {
  const folders = (vscode.workspace.workspaceFolders ?? []).map(({ uri }) => uri);
  const cwd = await pick(folders, 'The folder for the jailed terminal');
  if (!cwd) {
    throw new vscode.CancellationError();
  }
  return jailedTerminal(projects, cwd);
}

export function registerCommands(projects: Projects, files: HeldFiles): vscode.Disposable[] {
  const commands: Record<string, (target: Target) => Thenable<unknown>> = {
    open: (target) => {
      const address = addressFor(projects, target);
      const isDeletion = lookUp(projects, address)?.held.edit.new === null;
      return isDeletion
        ? diff(files, address)
        : vscode.commands.executeCommand('vscode.open', uriOf(address, 'held'));
    },
    diff: (target) => diff(files, addressFor(projects, target)),
    review: (target) => review(projects, target),
    showQueue: () => vscode.commands.executeCommand('holdfs.queue.focus'),
    terminal: async () => vscode.window.createTerminal(await terminalOptions(projects)).show(),
    setUp: () => setUp(projects),
    takeDown,
  };
  const registered = Object.entries(commands).map(([name, run]) =>
    vscode.commands.registerCommand(`holdfs.${name}`, async (target: Target) => {
      try {
        await run(target);
      } catch (error) {
        if (!(error instanceof vscode.CancellationError)) {
          void vscode.window.showErrorMessage(shown(messageOf(error)));
        }
      }
    }),
  );
  const provideTerminalProfile = async () => {
    const options = await terminalOptions(projects);
    // If the panel is closed, the editor starts an extension's profile out of sight.
    const opening = vscode.window.onDidOpenTerminal((terminal) => {
      opening.dispose();
      terminal.show();
    });
    return new vscode.TerminalProfile(options);
  };
  return [
    ...registered,
    vscode.window.registerTerminalProfileProvider('holdfs.jail', { provideTerminalProfile }),
  ];
}
