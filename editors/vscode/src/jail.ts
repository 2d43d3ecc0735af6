// The jailed terminal, and the settings that put tasks and the debugger's terminal in a jail.

import { basename } from 'node:path';
import * as vscode from 'vscode';
import { findHoldfs, type Projects, userSetting } from './projects';
import { messageOf, shown } from './text';
import { until } from './until';
import { APPROVE_OUTSIDE } from './words';

const PROFILE = 'holdfs';
const ENV = '/usr/bin/env';
const TAKE_IN_MS = 20_000;
const PROFILES = 'profiles.linux';
const DEFAULT = 'defaultProfile.linux';
const AUTOMATION = 'automationProfile.linux';
const SET_UP = 'Jail Terminals and Tasks';

const terminalSettings = () => vscode.workspace.getConfiguration('terminal.integrated');

/** The editor adds `-c COMMAND` for a task. A review at the end would keep the task from ending. */
function runArgs(): string[] {
  return ['run', '--no-review', '--', userSetting('shell') ?? 'bash'];
}

function refuseInJail(projects: Projects): void {
  if (projects.isJailed()) {
    throw new Error(`Every terminal here is jailed already. ${APPROVE_OUTSIDE}`);
  }
}

/** Throws if it cannot be had. The editor then shows the error and opens nothing. */
export function jailedTerminal(projects: Projects, cwd: vscode.Uri): vscode.TerminalOptions {
  refuseInJail(projects);
  const iconPath = new vscode.ThemeIcon('shield');
  return { name: 'holdfs jail', shellPath: findHoldfs(), shellArgs: runArgs(), cwd, iconPath };
}

export async function setUp(projects: Projects): Promise<void> {
  refuseInJail(projects);
  const holdfs = findHoldfs();
  if (/=|\$\{/.test(holdfs)) {
    throw new Error(
      `A terminal profile cannot run ${holdfs}. Move it to a path without "=" or "\${".`,
    );
  }
  const detail =
    `This sets your default terminal profile and your automation profile to ${shown(holdfs)} ${shown(runArgs().join(' '))}. ` +
    'They are user settings, so they hold in every window of this editor profile.';
  const question = 'Run new terminals and shell tasks in a jail?';
  if (
    await vscode.window.showInformationMessage(
      question,
      { modal: true, detail },
      'Change User Settings',
    )
  ) {
    // The editor drops a profile whose program is missing, and silently opens a plain shell in its
    // place. `env` is always there, and fails aloud. An automation profile is never dropped.
    const profile = {
      path: ENV,
      args: [holdfs, ...runArgs()],
      icon: 'shield',
      overrideName: true,
    };
    await write(PROFILES, { ...usersProfiles(), [PROFILE]: profile });
    await write(DEFAULT, PROFILE);
    await write(AUTOMATION, { path: holdfs, args: runArgs() });
    if (!(await becomesDefault(ENV)) || !isAutomationJailed()) {
      throw new Error(
        "The settings are saved, but not in force. Reload the window, and see whether the workspace's settings name another profile.",
      );
    }
    void vscode.window.showInformationMessage('New terminals and shell tasks now run in a jail.');
  }
}

/** The editor takes in a profile some seconds after it has saved it, and opens plain shells until then. */
function becomesDefault(shell: string): Promise<boolean> {
  return until(vscode.env.onDidChangeShell, () => vscode.env.shell === shell, TAKE_IN_MS);
}

export async function takeDown(): Promise<void> {
  if (terminalSettings().inspect(DEFAULT)?.globalValue === PROFILE) {
    await write(DEFAULT, undefined);
  }
  if (startsJail(terminalSettings().inspect<Command>(AUTOMATION)?.globalValue)) {
    await write(AUTOMATION, undefined);
  }
  const others = Object.entries(usersProfiles()).filter(([name]) => name !== PROFILE);
  await write(PROFILES, others.length > 0 ? Object.fromEntries(others) : undefined);
  void vscode.window.showInformationMessage('New terminals and tasks no longer run in a jail.');
}

function usersProfiles(): object {
  return terminalSettings().inspect<object>(PROFILES)?.globalValue ?? {};
}

function write(name: string, value: unknown): Thenable<void> {
  return terminalSettings().update(name, value, vscode.ConfigurationTarget.Global);
}

interface Command {
  path?: unknown;
  args?: unknown;
}

function startsJail(command: Command | null | undefined): boolean {
  const { path, args } = command ?? {};
  const isHoldfs =
    typeof path === 'string' && (basename(path) === 'holdfs' || path === userSetting('path'));
  return isHoldfs && Array.isArray(args) && args.includes('run');
}

function isAutomationJailed(): boolean {
  return startsJail(terminalSettings().get<Command | null>(AUTOMATION));
}

/** Why something runs outside the jail, and whether `setUp` would mend that. */
interface Unjailed {
  why: string;
  button?: typeof SET_UP;
}

const NOT_SET_UP: Unjailed = { why: 'The automation profile does not start one.', button: SET_UP };

function checkTask({ execution }: vscode.Task): Unjailed | undefined {
  if (execution instanceof vscode.ProcessExecution) {
    const why = 'The editor starts a "process" task itself. Give it "type": "shell".';
    return startsJail({ path: execution.process, args: execution.args }) ? undefined : { why };
  }
  if (execution instanceof vscode.ShellExecution) {
    const { executable, shellArgs } = execution.options ?? {};
    if (executable) {
      return startsJail({ path: executable, args: shellArgs })
        ? undefined
        : { why: 'It names a shell of its own.' };
    }
    return isAutomationJailed() ? undefined : NOT_SET_UP;
  }
  // A task that only depends on others runs nothing.
  return execution && { why: 'An extension runs it.' };
}

function checkLaunch({ configuration, parentSession }: vscode.DebugSession): Unjailed | undefined {
  if (configuration.request !== 'launch' || parentSession) {
    return undefined;
  }
  if (configuration.console !== 'integratedTerminal') {
    return { why: 'Only a launch with "console": "integratedTerminal" goes through one.' };
  }
  return isAutomationJailed() ? undefined : NOT_SET_UP;
}

/** No extension can stop or redirect a task, so the user is told once for each that has started. */
export function warnOfUnjailed(projects: Projects): vscode.Disposable[] {
  const told = new Set<string>();
  const warn = async (what: string, unjailed: Unjailed | undefined) => {
    if (!unjailed || !projects.hasView('ide')) {
      return;
    }
    const message = `${what} runs outside the jail. ${unjailed.why}`;
    if (!told.has(message)) {
      told.add(message);
      if (
        await vscode.window.showWarningMessage(
          message,
          ...(unjailed.button ? [unjailed.button] : []),
        )
      ) {
        await setUp(projects).catch((error: unknown) =>
          vscode.window.showErrorMessage(shown(messageOf(error))),
        );
      }
    }
  };
  return [
    vscode.tasks.onDidStartTask(({ execution: { task } }) =>
      warn(`The task "${shown(task.name)}"`, checkTask(task)),
    ),
    vscode.debug.onDidStartDebugSession((session) =>
      warn(`The launch "${shown(session.name)}"`, checkLaunch(session)),
    ),
  ];
}

/**
 * At its end, Node's debugger kills the process whose id the program has reported. A jailed program
 * has ids of its own, and can report any, so that would kill some process of the host.
 */
export function keepDebuggerFromKilling(): vscode.Disposable {
  return vscode.debug.registerDebugConfigurationProvider('*', {
    resolveDebugConfigurationWithSubstitutedVariables: (_folder, launch) => {
      const isJailed = launch.console === 'integratedTerminal' && isAutomationJailed();
      return isJailed && /^(pwa-)?node$/.test(launch.type)
        ? { ...launch, killBehavior: 'none' }
        : launch;
    },
  });
}
