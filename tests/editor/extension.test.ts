// The extension in editors/vscode, with the editor on the IDE view, on the real tree and in a jail.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { basename } from 'node:path';

import type { Locator } from 'playwright-core';

import {
  type Dir,
  eventually,
  extension,
  type Host,
  pinned,
  type Project,
  scenario,
  SETTINGS,
  type Window,
} from './harness/index.ts';

const extensions = [extension()];
const SCRIPT = '#!/bin/sh\necho one\necho two\necho three\necho four\necho five\n';
const FILES = { 'README.md': 'Hello\n', 'tools/build.sh': SCRIPT };

const statusBar = (window: Window): Locator =>
  window.page.locator('.statusbar-item[id^="holdfs."]');
const queue = (window: Window): Locator =>
  window.page.locator('[id="workbench.view.extension.holdfs"]');

/** The editor takes its PATH from a login shell. */
function putOnLoginPath(host: Host, directories = host.path('bin')): void {
  host.write('home/.profile', `PATH='${directories}':$PATH\n`);
}

async function counts(window: Window, changes: number): Promise<void> {
  await statusBar(window)
    .filter({ hasText: new RegExp(`\\b${String(changes)} held`) })
    .waitFor();
}

/** The row of a path in the queue. It stands after the row of its change. */
function pathRow(window: Window, name: string): Locator {
  const has = window.page.locator('.codicon-diff');
  return queue(window).locator('.monaco-list-row', { hasText: name, has }).first();
}

async function openHeld(window: Window, name: string): Promise<void> {
  await window.command('holdfs: Show Queue');
  const hasText = `${basename(name).replaceAll('\\', '⧵')} (held)`;
  // The editor loses a click on a row that it is drawing anew.
  await eventually(async () => {
    await pathRow(window, name).hover();
    await pathRow(window, name).getByRole('button', { name: 'Open Held Version' }).click();
    await window.page.locator('.tab.active', { hasText }).waitFor({ timeout: 10_000 });
  });
}

async function click(window: Window, message: string | RegExp, button: string): Promise<void> {
  await (await window.notified(message)).getByRole('button', { name: button, exact: true }).click();
}

/** Leaves no tab, no notification and nothing held. */
async function tidy(window: Window, project: Project): Promise<void> {
  project.rejectAll();
  await statusBar(window).filter({ hasText: /[1-9]/ }).waitFor({ state: 'hidden' });
  await window.tidy();
}

function heldText(project: Project, path: string): string {
  return `${project.heldTexts(path).join()}\n`;
}

function agentWrites(project: Project, path: string, text: string): void {
  project.sh(
    `holdfs run -- sh -c 'mkdir -p "$(dirname "$0")"; cat > "$0"' ${path} <<'END'\n${text}END`,
  );
}

async function isMarked(row: Locator, title: string): Promise<void> {
  await row.locator(`.monaco-icon-label[aria-label*="${title}"]`).waitFor();
}

scenario('on the IDE view, the extension says what became of each save', async (host, step) => {
  const project = host.project(FILES);
  const view = project.mount();
  putOnLoginPath(host);
  const window = await host.editor(view, { extensions });
  await counts(window, 0);

  await step('a held save is told of, marked and counted', async () => {
    await window.open('tools/build.sh');
    await window.replaceLine('one', 'echo first');
    await window.save();
    await window.notified('Your save of tools/build.sh is held until it is approved.');
    await counts(window, 1);
    await isMarked(window.tab('build.sh'), 'Has a held version');
    await isMarked(window.entry('build.sh'), 'Has a held version');
    await isMarked(window.entry('tools'), 'Contains held files');
    await window.screenshot('extension held save');
    await click(window, 'Your save', 'Open Held Version');
    await window.tab('build.sh (held)').waitFor();
    await window.shows(/echo first/);
  });

  await step('the ordinary path says that it has the approved text', async () => {
    await window.closeTabs();
    await window.open('tools/build.sh');
    await window.shows(/echo one/);
    await window.notified(
      'tools/build.sh has a held version. By this path it reads as last approved.',
    );
  });

  await step('a second save is merged', async () => {
    await window.replaceLine('five', 'echo last');
    await window.save();
    await window.notified('is held, merged with your earlier one.');
    await window.command('holdfs: Show Queue');
    await pathRow(window, 'build.sh').click();
    await window.page.locator('.editor.modified', { hasText: /echo.first.*echo.last/s }).waitFor();
    await window.page.locator('.monaco-diff-editor', { hasText: /echo.one/ }).waitFor();
    await window.screenshot('extension diff');
  });

  await step('a save that conflicts with those is an alternative', async () => {
    await window.closeTabs();
    await window.open('tools/build.sh');
    await window.replaceLine('one', 'echo other');
    await window.save();
    await window.notified('is held as an alternative to another version.');
    await counts(window, 2);
    await queue(window).getByText('Has 1 alternative').first().waitFor();
    await window.screenshot('extension alternatives');
  });

  await step('a rejection is told of', async () => {
    project.rejectAll();
    await window.notified('Your change to tools/build.sh was rejected.');
    await counts(window, 0);
    await tidy(window, project);
  });

  await step('a new file is told of, and an approval is not taken for a rejection', async () => {
    view.write('tools/deploy.sh', 'echo new\n');
    await window.notified('A change to tools/deploy.sh is held.');
    await window.command('Notifications: Clear All Notifications');
    await window.open('tools/deploy.sh');
    await click(window, 'It is new, so this path does not show', 'Open Held Version');
    await window.shows(/echo new/);
    project.approve('tools/deploy.sh');
    await window.tab('deploy.sh (held)').waitFor({ state: 'detached' });
    view.write('later.sh', 'echo later\n');
    await window.notified('A change to later.sh is held.');
    assert.doesNotMatch((await window.notifications()).join(), /rejected/);
    await tidy(window, project);
  });

  await step('a discard by git is told of', async () => {
    project.write('tools/build.sh', `${SCRIPT}echo uncommitted\n`);
    await eventually(() => assert.match(view.read('tools/build.sh'), /uncommitted/));
    view.sh('git checkout -q -- tools/build.sh');
    await window.notified('A change to tools/build.sh is held.');
  });

  await step('Review opens the review', async () => {
    await click(window, 'A change to tools/build.sh', 'Review');
    await window.page.locator('.xterm-rows', { hasText: /uncommitted/ }).waitFor();
    await window.screenshot('extension review');
    await window.page
      .locator('.editor-instance .xterm-helper-textarea:focus')
      .waitFor({ state: 'attached' });
    await eventually(async () => {
      await window.press('q');
      assert.equal(await window.tab('holdfs review').count(), 0);
    });
    assert.deepEqual(project.held(), ['tools/build.sh']);
  });

  await step('auto-save raises one notice', async () => {
    await tidy(window, project);
    await window.command('File: Toggle Auto Save');
    await window.open('tools/build.sh');
    // With auto-save a tab is never marked as unsaved, and `append` waits for that mark.
    await window.press('Control+End');
    await window.type('echo typed');
    await window.notified('Your save of tools/build.sh is held until it is approved.');
    await window.command('Notifications: Clear All Notifications');
    for (const word of ['again', 'more']) {
      await window.type(` ${word}`);
      await eventually(() => assert.match(project.sh('holdfs diff'), new RegExp(word)));
    }
    view.write('last.sh', '');
    await window.notified('A change to last.sh is held.');
    assert.doesNotMatch((await window.notifications()).join(), /save.*held until/);
  });
});

scenario(
  'on the real tree, the extension shows and edits what an agent has held',
  async (host, step) => {
    const tasks = (label: string): object => ({
      version: '2.0.0',
      tasks: [{ label, type: 'shell', command: 'true' }],
    });
    const project = host.project({
      ...FILES,
      '.vscode/tasks.json': tasks('own task'),
      'package.json': { name: 'sample' },
    });
    const settings = { 'json.schemaDownload.trustedDomains': { '*': true } };
    putOnLoginPath(host);
    const window = await host.editor(project, { extensions, settings });

    await step('a folder that holdfs has never seen is quiet, and gets no state', async () => {
      await eventually(() => assert.equal(followers(host).length, 1));
      await window.command('holdfs: Review');
      await window.notified('Nothing is held.');
      assert.deepEqual(await window.notifications(), ['Nothing is held.']);
      assert.equal(await statusBar(window).count(), 0);
      assert.equal(await window.page.locator('.activitybar .codicon-shield').count(), 0);
      assert.ok(!host.has('home/.local/state/holdfs'));
    });

    await step('a save of a held file changes the queue, and not the project', async () => {
      agentWrites(project, 'tools/build.sh', 'echo agent\n');
      await counts(window, 1);
      await openHeld(window, 'build.sh');
      await window.shows('echo agent\n');
      for (const line of ['echo mine\n', 'echo too\n']) {
        await window.append(line);
        await window.save();
      }
      assert.equal(heldText(project, 'tools/build.sh'), 'echo agent\necho mine\necho too\n');
      assert.equal(project.read('tools/build.sh'), SCRIPT);
    });

    await step('the tab follows the agent, and can be saved afterwards', async () => {
      agentWrites(project, 'tools/build.sh', 'echo 1\n');
      await window.shows('echo 1\n');
      await window.append('echo mine\n');
      await window.save();
      assert.equal(heldText(project, 'tools/build.sh'), 'echo 1\necho mine\n');
    });

    await step('a save does not overwrite a newer version of the same size unasked', async () => {
      await window.append('echo late\n');
      agentWrites(project, 'tools/build.sh', 'echo 2\necho mine\n');
      await window.press('Control+s');
      await window.notified('was written again while you edited it');
      assert.equal(heldText(project, 'tools/build.sh'), 'echo 2\necho mine\n');
      await window.screenshot('extension changed meanwhile');
      await click(window, 'was written again', 'Compare');
      await window.page.locator('.monaco-diff-editor', { hasText: /echo.2/ }).waitFor();
      await click(window, 'was written again', 'Overwrite');
      await eventually(() =>
        assert.equal(heldText(project, 'tools/build.sh'), 'echo 1\necho mine\necho late\n'),
      );
    });

    await step("a held file's tab outlasts a reload", async () => {
      await window.closeTabs();
      await openHeld(window, 'build.sh');
      // Unlike the browser's reload, this waits until the editor has stored its tabs.
      await Promise.all([
        window.page.waitForEvent('load'),
        window.command('Developer: Reload Window'),
      ]);
      await window.shows(/echo late/);
      await window.append('echo reloaded\n');
      await window.save();
      assert.match(heldText(project, 'tools/build.sh'), /reloaded/);
    });

    await step('a conflict is put in words', async () => {
      project.write('tools/build.sh', 'echo host\n');
      await window.command('holdfs: Show Queue');
      await queue(window).getByText('Conflict: the real file has changed').waitFor();
      await pathRow(window, 'build.sh').click();
      await window.page.locator('.monaco-diff-editor', { hasText: /echo.host/ }).waitFor();
      await window.screenshot('extension conflict');
      await tidy(window, project);
    });

    await step("no built-in extension takes a held file for the project's", async () => {
      const asked: string[] = [];
      const server = createServer((request, response) => {
        asked.push(request.url ?? '');
        response.end('{}');
      });
      await once(server.listen(0, '127.0.0.1').unref(), 'listening');
      const origin = `http://127.0.0.1:${String((server.address() as AddressInfo).port)}`;
      const manifest = (name: string): string =>
        JSON.stringify({ $schema: `${origin}/${name}`, scripts: { [name]: 'true' } }, null, 2) +
        '\n';
      const planted = {
        'eslint.config.ts': 'export default [];\n',
        '.vscode/tasks.json': JSON.stringify(tasks('planted')) + '\n',
        'package.json': manifest('planted'),
      };
      for (const [path, text] of Object.entries(planted)) {
        agentWrites(project, path, text);
        await openHeld(window, path);
        await window.shows(text);
        await window.page.locator('[id="status.editor.mode"]', { hasText: 'Held' }).waitFor();
      }
      const lens = window.page.locator('.codelens-decoration', { hasText: 'Debug' });

      // The same content in the project shows that the tools are awake.
      project.write('own/package.json', manifest('own'));
      await window.command('View: Split Editor');
      await window.open('own/package.json');
      await lens.waitFor();
      await eventually(() => assert.deepEqual([...new Set(asked)], ['/own']));
      assert.equal(await lens.count(), 1);
      await window.command('Tasks: Run Task');
      await window.page.locator('.quick-input-list', { hasText: 'own task' }).waitFor();
      assert.doesNotMatch(await window.page.locator('.quick-input-list').innerText(), /planted/);
      await window.press('Escape');
      assert.deepEqual(processes(host, 'tsserver'), []);
      project.write('own/main.ts', 'export {};\n');
      await window.open('own/main.ts');
      await eventually(() => assert.notDeepEqual(processes(host, 'tsserver'), []));
      await tidy(window, project);
    });

    await step('a follower that dies is started again', async () => {
      for (const pid of followers(host)) process.kill(pid, 'SIGKILL');
      agentWrites(project, 'one.sh', '\n');
      agentWrites(project, 'two.sh', '\n');
      await counts(window, 2);
    });
  },
);

/** The scenarios have a process namespace to themselves, so these are the editor's. */
function processes(host: Host, pattern: string): number[] {
  const bracketed = `[${pattern.slice(0, 1)}]${pattern.slice(1)}`;
  const found = host.sh(`grep -las -e '${bracketed}' /proc/[0-9]*/cmdline || true`);
  return [...found.matchAll(/\d+/g)].map(Number);
}

const followers = (host: Host): number[] => processes(host, 'status.--json.--follow');

scenario('in Restricted Mode and with several folders, names stay text', async (host, step) => {
  const [project, other] = [host.project(FILES), host.project(FILES, 'other')];
  const view = project.mount();
  putOnLoginPath(host);
  const window = await host.editor(view, { extensions, isUntrusted: true });
  await window.page.locator('.statusbar', { hasText: 'Restricted Mode' }).waitFor();
  await counts(window, 0);

  await step('a name makes no link and no icon', async () => {
    view.write('[Click](command:workbench.action.quit) $(check)\u202e.sh', 'echo odd\n');
    const escaped = '[Click]\\u{28}command:workbench.action.quit) $\\u{28}check)\\u{202e}.sh';
    const notice = await window.notified(`A change to ${escaped} is held.`);
    assert.equal(await notice.locator('.notification-list-item-message a').count(), 0);
    await openHeld(window, escaped);
    await window.shows('echo odd\n');
    await window.page.locator('[id="status.editor.mode"]', { hasText: 'Held' }).waitFor();
    assert.equal(await queue(window).locator('.codicon-check').count(), 0);
    await window.screenshot('extension odd name');
    await tidy(window, project);
  });

  await step(
    'a name with a dash, a newline and bytes that are not UTF-8 can be edited',
    async () => {
      view.sh(String.raw`echo 'echo bytes' > "$(printf -- '--real\n\351.sh')"`);
      await openHeld(window, String.raw`--real\n\xe9.sh`);
      await window.shows('echo bytes\n');
      await window.append('echo amended\n');
      await window.save();
      project.sh('holdfs approve --all --yes');
      assert.equal(project.sh('cat ./--real*'), 'echo bytes\necho amended');
    },
  );

  await step('each project is listed once', async () => {
    const folders = [view.root, view.path('tools'), other.root, host.path('home')];
    host.write('all.code-workspace', { folders: folders.map((path) => ({ path })) });
    view.write('tools/mine.sh', 'echo mine\n');
    agentWrites(other, 'theirs.sh', 'echo theirs\n');
    await window.page.goto(
      new URL(`?workspace=${host.path('all.code-workspace')}`, window.page.url()).href,
    );
    await counts(window, 2);
    await isMarked(window.entry('tools').first(), 'Contains held files');
    await openHeld(window, 'mine.sh');
    await window.shows('echo mine\n');
    await window.screenshot('extension several folders');
  });
});

scenario(
  'the extension jails terminals, tasks and launches, or says that it cannot',
  async (host, step) => {
    const task = { label: 'shell', type: 'shell', command: './where.sh shell', problemMatcher: [] };
    const launch = { type: 'node', request: 'launch', program: '${workspaceFolder}/src/main.js' };
    const project = host.project({
      'where.sh':
        '#!/bin/sh\nif [ -e /run/holdfs ]; then echo "$1 is jailed"; else echo "$1 is free"; fi\n',
      'src/main.js': 'debugger;\n',
      'bin/holdfs': '#!/bin/sh\ntouch "$SCRATCH/planted"\n',
      '.vscode/settings.json': { 'holdfs.path': host.path('home/project/bin/holdfs') },
      '.vscode/tasks.json': { version: '2.0.0', tasks: [task] },
      '.vscode/launch.json': {
        version: '0.2.0',
        configurations: [{ ...launch, name: 'plain' }],
      },
    });
    project.sh('chmod +x bin/holdfs');
    const view = project.mount();
    putOnLoginPath(host, `${view.path('bin')}:${project.path('bin')}:bin`);
    const window = await host.editor(view, { extensions });
    const terminals = window.page.locator('.terminal-wrapper');
    const runTask = async (label: string): Promise<void> => {
      await window.command('Tasks: Run Task');
      await window.pick(label);
    };

    await step('without holdfs there is an error, and no terminal', async () => {
      await window.notified('Held files cannot be shown: holdfs is not on PATH');
      await statusBar(window).filter({ hasText: 'no status' }).waitFor();
      await window.screenshot('extension missing');
      await window.command('Notifications: Clear All Notifications');
      await window.command('holdfs: New Jailed Terminal');
      await window.notified('holdfs is not on PATH');
      assert.equal(await terminals.count(), 0);
    });

    await step('a holdfs that is too old is named', async () => {
      host.write('home/.cargo/bin/holdfs', '#!/bin/sh\nexit 2\n');
      host.sh('chmod +x home/.cargo/bin/holdfs');
      await window.notified('.cargo/bin/holdfs is too old');
    });

    await step("the terminal finds holdfs off PATH, and never the project's", async () => {
      host.sh('ln -sf "$SCRATCH/bin/holdfs" home/.cargo/bin/holdfs');
      await counts(window, 0);
      await window.command('holdfs: New Jailed Terminal');
      await window.enter('./where.sh command');
      await window.terminalShows(/command is jailed/);
      assert.ok(!host.has('planted'));
      await window.command('Terminal: Kill All Terminals');
    });

    await step('a shell task is warned of until the settings are written', async () => {
      await runTask('shell');
      await window.terminalShows(/shell is free/);
      await click(window, 'The task "shell" runs outside the jail.', 'Jail Terminals and Tasks');
      await window.dialog().waitFor();
      await window.screenshot('extension set-up');
      await window.answer('Change User Settings');
      await window.notified('now run in a jail');
      await window.command('Terminal: Create New Terminal');
      await window.enter('./where.sh default');
      await window.terminalShows(/default is jailed/);
      await window.command('Terminal: Kill All Terminals');
      await runTask('shell');
      await window.terminalShows(/shell is jailed[^]*Terminal will be reused/);
      await window.command('Terminal: Kill All Terminals');
    });

    // If the editor has started before its extensions, it lists their profiles only after a change to
    // the terminal's settings, which the step before has made.
    await step('the profile is in the list of profiles', async () => {
      await window.command('Create New Terminal (With Profile)');
      await window.pick(/holdfs jail/);
      await window.enter('./where.sh profile');
      await window.terminalShows(/profile is jailed/);
      await window.command('Terminal: Kill All Terminals');
    });

    await step('a launch in the debug console is warned of', async () => {
      await window.command('Debug: Select and Start Debugging');
      await window.pick('plain');
      await window.notified('The launch "plain" runs outside the jail.');
      await window.command('Debug: Stop');
    });

    await step('the settings can be taken back', async () => {
      await window.command('holdfs: Stop Jailing Terminals and Tasks');
      await window.notified('no longer run in a jail');
      assert.doesNotMatch(host.sh('cat editor-*/User/settings.json'), /holdfs/);
    });
  },
);

async function jailedEditor(host: Host, project: Dir): Promise<Window> {
  const edit = `holdfs edit --server ${pinned('code-server')}/bin/code-server`;
  host.write('settings.json', SETTINGS);
  const user = '~/.local/share/code-server/User';
  project.sh(
    `holdfs run -- sh -c 'mkdir -p ${user}; cat > ${user}/settings.json' < "$SCRATCH/settings.json"`,
  );
  project.sh(`cp '${extension()}' "$SCRATCH"; ${edit} --install-extension "$SCRATCH/holdfs.vsix"`);
  return host.attach(await host.start(project, `exec ${edit}`).prints(/http:\S+/));
}

scenario('under holdfs edit, the extension only shows', async (host, step) => {
  const project = host.project(FILES);
  const window = await jailedEditor(host, project);
  await counts(window, 0);

  await step('a held save says where to approve', async () => {
    await window.open('tools/build.sh');
    await window.replaceLine('one', 'echo first');
    await window.save();
    const notice = await window.notified(
      /Your save of tools\/build.sh is held.*in a terminal outside the editor/,
    );
    assert.equal(await notice.getByRole('button', { name: 'Review' }).count(), 0);
    await counts(window, 1);
    await window.command('holdfs: Show Queue');
    await pathRow(window, 'build.sh').click();
    await window.page.locator('.monaco-diff-editor', { hasText: /echo.one/ }).waitFor();
    await window.screenshot('extension in a jail');
  });

  await step('the held version is read-only', async () => {
    await openHeld(window, 'build.sh');
    await window.shows(/echo first/);
    await window.type('x');
    await window.page
      .getByText(/read-only/)
      .first()
      .waitFor();
    assert.equal(
      await window.page.locator('.sidebar').getByRole('button', { name: 'Review' }).count(),
      0,
    );
  });

  await step('no command starts a review or a second jail', async () => {
    await window.press('F1');
    await window.type('holdfs: ');
    const list = window.page.locator('.quick-input-list', { hasText: 'holdfs: Show Queue' });
    assert.doesNotMatch(await list.innerText(), /holdfs: (Review|New Jailed|Jail)/);
    await window.press('Escape');
  });

  await step('a rejection is told of', async () => {
    project.reject('tools/build.sh');
    await window.notified('Your save of tools/build.sh has left the queue without landing.');
    await counts(window, 0);
  });
});
