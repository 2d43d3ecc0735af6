// A user's machine in a temporary directory: a home, projects, editors and their windows.

import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

import { type Browser, chromium } from 'playwright-core';

import { fromRunner, onPath, pinned } from './installed.ts';
import { Project } from './project.ts';
import { Dir, type Environment, Job } from './shell.ts';
import { PATIENCE } from './wait.ts';
import { Window } from './window.ts';

/** User settings under which the page can be read, and keys type only themselves. */
export const SETTINGS = {
  'chat.disableAIFeatures': true,
  'editor.autoClosingBrackets': 'never',
  'editor.autoClosingQuotes': 'never',
  'editor.autoIndent': 'none',
  'editor.autoSurround': 'never',
  'editor.minimap.enabled': false,
  'editor.quickSuggestions': { other: 'off', comments: 'off', strings: 'off' },
  'editor.suggestOnTriggerCharacters': false,
  'extensions.autoCheckUpdates': false,
  'extensions.ignoreRecommendations': true,
  'files.autoSave': 'off',
  'git.openRepositoryInParentFolders': 'never',
  'security.workspace.trust.enabled': false,
  'task.allowAutomaticTasks': 'on',
  'telemetry.telemetryLevel': 'off',
  'terminal.integrated.environmentChangesRelaunch': false,
  'terminal.integrated.gpuAcceleration': 'off',
  'workbench.editor.enablePreview': false,
  'workbench.reduceMotion': 'on',
  'workbench.secondarySideBar.defaultVisibility': 'hidden',
  'workbench.startupEditor': 'none',
  'workbench.tips.enabled': false,
};

const RESTRICTED = {
  'security.workspace.trust.enabled': true,
  'security.workspace.trust.startupPrompt': 'never',
};

const CHROMIUM_FLAGS = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-gpu',
  '--disable-quic',
  '--disable-sync',
];

export interface EditorOptions {
  /** User settings, besides `SETTINGS`. */
  settings?: object;
  /** The paths of `.vsix` files to install first. */
  extensions?: string[];
  /** Variables that replace the host's. */
  env?: Environment;
  /** Whether the folder opens in Restricted Mode. */
  isUntrusted?: boolean;
}

/** Scripts have `holdfs` and the system's programs on `PATH`, and this directory as `$SCRATCH`. */
export class Host extends Dir {
  readonly #projects: Project[] = [];
  readonly #jobs: Job[] = [];
  readonly #windows: Window[] = [];
  #browser: Browser | undefined;

  constructor() {
    const root = realpathSync(mkdtempSync(join(tmpdir(), 'holdfs-')));
    const made = (name: string): string => {
      mkdirSync(join(root, name), { mode: 0o700 });
      return join(root, name);
    };
    super(root, {
      GIT_CONFIG_NOSYSTEM: '1',
      HOME: made('home'),
      LANG: 'C.UTF-8',
      PATH: `${made('bin')}:/usr/local/bin:/usr/bin:/bin`,
      SCRATCH: root,
      SHELL: '/bin/bash',
      TMPDIR: made('tmp'),
      XDG_RUNTIME_DIR: made('run'),
    });
    symlinkSync(fromRunner('HOLDFS_TEST_PROGRAM'), this.path('bin/holdfs'));
    this.write('home/.gitconfig', '[user]\nname = Test\nemail = test@example.com\n');
  }

  /** A repository in the home, with these files committed on `main`. Scripts are executable. */
  project(files: Record<string, string | object>, name = 'project'): Project {
    const project = new Project(this.path(`home/${name}`), this.env);
    for (const [path, content] of Object.entries(files)) project.write(path, content);
    project.sh("find . -name '*.sh' -exec chmod +x {} +");
    project.sh('git init -q -b main; git add .; git commit -qm Start');
    this.#projects.push(project);
    return project;
  }

  /** Starts a script in the background. It ends with the scenario at the latest. */
  start(dir: Dir, script: string): Job {
    const job = new Job(dir, script);
    this.#jobs.push(job);
    return job;
  }

  /** Starts code-server outside any jail, where a desktop editor would be, and opens a folder. */
  async editor(folder: Dir, options: EditorOptions = {}): Promise<Window> {
    const data = new Dir(mkdtempSync(this.path('editor-')), { ...this.env, ...options.env });
    const restricted = options.isUntrusted ? RESTRICTED : {};
    data.write('User/settings.json', { ...SETTINGS, ...restricted, ...options.settings });
    // The package's own script would take the first Node on PATH.
    const prefix = pinned('code-server');
    const program = `${prefix}/bin/node ${prefix}/share/code-server/out/node/entry.js`;
    const command = `${program} --user-data-dir "$PWD" --extensions-dir "$PWD/extensions"`;
    for (const vsix of options.extensions ?? [])
      data.sh(`${command} --install-extension '${vsix}'`);
    const trust = options.isUntrusted ? '' : '--disable-workspace-trust';
    const quiet = `--disable-telemetry --disable-update-check ${trust}`;
    const server = this.start(data, `exec ${command} ${quiet} --auth none --bind-addr 127.0.0.1:0`);
    const address = await server.prints(/http:\/\/127\.0\.0\.1:\d+\//);
    return this.attach(`${address}?folder=${encodeURIComponent(folder.root)}`);
  }

  /** Opens the address of an editor that is running, in a window with no cookies. */
  async attach(address: string): Promise<Window> {
    const window = await this.browse(address);
    await window.ready();
    return window;
  }

  /** As `attach`, for an address that need not lead straight to the editor. */
  async browse(address: string): Promise<Window> {
    this.#browser ??= await chromium.launch({
      executablePath: onPath('chromium'),
      args: CHROMIUM_FLAGS,
      env: this.env,
    });
    const page = await this.#browser.newPage({ viewport: { width: 1280, height: 800 } });
    page.setDefaultTimeout(PATIENCE);
    const window = new Window(page);
    this.#windows.push(window);
    await page.goto(address);
    return window;
  }

  /** Takes a screenshot of each open window, and returns their paths. */
  async screenshots(name: string): Promise<string[]> {
    const open = this.#windows.filter((window) => !window.page.isClosed());
    const take = async (window: Window, index: number): Promise<string> => {
      await window.showEarlierNotifications();
      return window.screenshot(`${name} ${String(index)}`);
    };
    return Promise.all(open.map(take));
  }

  /** Ends what was started, unmounts the views and deletes the directory. */
  async close(): Promise<void> {
    await this.#browser?.close();
    await Promise.all(this.#jobs.map((job) => job.end()));
    for (const project of this.#projects) {
      if (project.sh('holdfs status --json').includes('"mountpoint"')) project.sh('holdfs unmount');
    }
    rmSync(this.root, { recursive: true, maxRetries: 10 });
  }
}
