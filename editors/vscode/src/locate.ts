// Finds the holdfs program, and never one that an agent could have written.

import * as fs from 'node:fs';
import * as path from 'node:path';
import { editorPath } from './text';

export interface Search {
  /** The user's own `holdfs.path`. */
  setting: string | undefined;
  env: NodeJS.ProcessEnv;
  home: string;
  folders: readonly string[];
}

function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

function isProgram(file: string): boolean {
  const checked = attempt(() => {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  });
  return checked ?? false;
}

function resolved(file: string): string {
  return attempt(() => fs.realpathSync(file)) ?? file;
}

export function isWithin(directory: string, file: string): boolean {
  return path.relative(directory, file).split(path.sep)[0] !== '..';
}

/** A path and each directory above it. */
function upward(file: string): string[] {
  const parent = path.dirname(file);
  return parent === file ? [file] : [file, ...upward(parent)];
}

/** The real trees that holdfs has state for. It cannot be asked, since it is not found yet. */
function knownProjects({ env, home }: Search): string[] {
  const given = env.XDG_STATE_HOME ?? '';
  const state = path.join(
    path.isAbsolute(given) ? given : path.join(home, '.local/state'),
    'holdfs',
  );
  return (attempt(() => fs.readdirSync(state)) ?? []).flatMap((name) => {
    const root = attempt(() => {
      const record = fs.readFileSync(path.join(state, name, 'project.json'), 'utf8');
      return editorPath((JSON.parse(record) as { root: string }).root);
    });
    return root ?? [];
  });
}

function mountedViews(): string[] {
  const table = attempt(() => fs.readFileSync('/proc/self/mounts', 'utf8')) ?? '';
  const unescape = (_: string, octal: string) => String.fromCharCode(parseInt(octal, 8));
  return table.split('\n').flatMap((line) => {
    const [source, point] = line.split(' ');
    return source?.startsWith('holdfs:') && point ? point.replace(/\\([0-7]{3})/g, unescape) : [];
  });
}

/** The directories that an agent may write in. No project contains the home directory. */
function untrustedPlaces(search: Search): string[] {
  const folders = search.folders.map(resolved);
  const workTrees = folders.flatMap(upward).filter((dir) => fs.existsSync(path.join(dir, '.git')));
  const places = [...folders, ...workTrees, ...knownProjects(search), ...mountedViews()];
  return places.filter((place) => !isWithin(place, resolved(search.home)));
}

/** The absolute path of holdfs. Throws an error that says what to do if there is none. */
export function locate(search: Search): string {
  const { setting, env, home } = search;
  if (setting) {
    const chosen = setting.startsWith('~/') ? path.join(home, setting.slice(2)) : setting;
    if (!path.isAbsolute(chosen) || !isProgram(chosen)) {
      throw new Error(
        `the setting holdfs.path must be the absolute path of a program, and is ${setting}`,
      );
    }
    return chosen;
  }
  const places = untrustedPlaces(search);
  // A link in a project could be made to lead elsewhere, so each step of the way must be outside.
  const isTrusted = (file: string) =>
    upward(file).every((step) => !places.some((place) => isWithin(place, resolved(step))));
  const found = [
    ...(env.PATH ?? '').split(':'),
    path.join(home, '.cargo/bin'),
    path.join(home, '.local/bin'),
  ]
    .filter((directory) => path.isAbsolute(directory))
    .map((directory) => path.join(directory, 'holdfs'))
    .find((file) => isProgram(file) && isTrusted(file));
  if (found === undefined) {
    throw new Error(
      'holdfs is not on PATH outside your projects, nor in ~/.cargo/bin or ~/.local/bin. ' +
        'Install it, or set holdfs.path in your user settings',
    );
  }
  return found;
}
