// The jailed terminal, tasks and F5 on the IDE view, with the set-up that the extension writes.

import assert from 'node:assert/strict';

import { eventually, extension, scenario } from './harness/index.ts';

/** Prints its argument, and whether it can see a file that no jail has. */
const probe = (outside: string): string => `
const place = require('node:fs').existsSync('${outside}') ? 'on the host' : 'in a jail';
console.log(process.argv[2], 'ran', place);
`;

const PROBE = '${workspaceFolder}/probe.js';

function tasks(holdfs: string): object {
  const inJail = ['run', '--no-review', '--', 'node', PROBE, 'wrapped'];
  const all = [
    { label: 'shell', type: 'shell', command: `node ${PROBE} shell` },
    { label: 'process', type: 'process', command: 'node', args: [PROBE, 'process'] },
    { label: 'wrapped', type: 'process', command: holdfs, args: inJail },
  ];
  return { version: '2.0.0', tasks: all.map((task) => ({ ...task, problemMatcher: [] })) };
}

const LAUNCH = {
  name: 'probe',
  type: 'node',
  request: 'launch',
  program: PROBE,
  args: ['F5'],
  console: 'integratedTerminal',
  runtimeArgs: ['--inspect-brk=9229'],
  attachSimplePort: 9229,
  continueOnAttach: true,
};

/** A profile that finds holdfs on PATH, if it is there. */
const BY_NAME = {
  'terminal.integrated.profiles.linux': { named: { path: 'holdfs', args: ['run', '--', 'bash'] } },
  'terminal.integrated.defaultProfile.linux': 'named',
};

scenario('the jailed terminal on the IDE view', async (host, step) => {
  // As after `cargo install`, for an editor that the desktop has started.
  const holdfs = host.path('home/.cargo/bin/holdfs');
  host.sh('mkdir -p ~/.cargo/bin; cp -P bin/holdfs ~/.cargo/bin; touch outside');
  const project = host.project({
    '.vscode/launch.json': { version: '0.2.0', configurations: [LAUNCH] },
    '.vscode/tasks.json': tasks(holdfs),
    'package.json': { scripts: { build: 'tsc', test: 'vitest' } },
    'probe.js': probe(host.path('outside')),
  });
  const view = project.mount();
  const window = await host.editor(view, {
    env: { PATH: '/usr/local/bin:/usr/bin:/bin' },
    extensions: [extension()],
    settings: BY_NAME,
  });
  const row = (name: string, body: () => Promise<void>): Promise<void> =>
    step(name, async () => {
      await window.tidy();
      if (await window.terminal()) await window.command('Terminal: Kill All Terminals');
      await eventually(async () => assert.equal(await window.terminal(), ''));
      await body();
    });

  async function runTask(label: string): Promise<void> {
    await window.command('Tasks: Run Task');
    await window.pick(label);
  }

  await row('a profile that names holdfs off PATH silently gives a plain shell', async () => {
    await window.command('Terminal: Create New Terminal');
    await window.enter('node probe.js named');
    await window.terminalShows(/named ran on the host/);
  });

  await row('the set-up gives a jail, though holdfs is not on PATH', async () => {
    await window.command('holdfs: Jail Terminals and Tasks');
    await window.answer('Change User Settings');
    await window.notified('now run in a jail');
    await window.command('Terminal: Create New Terminal');
    await window.enter('node probe.js terminal');
    await window.terminalShows(/terminal ran in a jail/);
  });

  await row('an absolute path in the terminal opens the file in the view', async () => {
    await window.command('Terminal: Create New Terminal');
    await window.enter('clear; realpath package.json');
    await window.terminalShows(/^\/.*\/package\.json$/m);
    await window.clickInTerminal(/^\//);
    await window.tab('package.json').waitFor();
    await window.replaceLine('"build"', '"build": "clicked",');
    await window.save();
    assert.doesNotMatch(project.read('package.json'), /clicked/);
    await project.holds('package.json');
    project.reject('package.json');
  });

  await row('a shell task finds ${workspaceFolder} in the jail', async () => {
    await runTask('shell');
    await window.terminalShows(/shell ran in a jail[^]*press any key/);
  });

  await row('a process task runs outside, and the extension says so', async () => {
    await runTask('process');
    await window.terminalShows(/process ran on the host/);
    await window.notified('The task "process" runs outside the jail');
  });

  await row('a process task that starts holdfs runs in the jail', async () => {
    await runTask('wrapped');
    await window.terminalShows(/wrapped ran in a jail[^]*press any key/);
    assert.doesNotMatch((await window.notifications()).join(), /outside the jail/);
  });

  await row('F5 runs the program in the jail, and stops at a breakpoint', async () => {
    project.sh('holdfs grant --save --publish 9229');
    await window.open('probe.js');
    await window.page.locator('.view-line', { hasText: 'console.log' }).click();
    await window.press('F9');
    await window.press('F5');
    await window.page.locator('.debug-variables').getByText("'in a jail'").waitFor();
    await window.tab('probe.js').and(window.page.locator('.active')).waitFor();
    assert.equal(await window.page.locator('.tabs-container .tab').count(), 1);
    await window.screenshot('F5');
    await window.press('F5');
    await window.terminalShows(/F5 ran in a jail/);
    // The debugger cannot see the end of a jailed process.
    await eventually(async () => {
      await window.press('Shift+F5');
      assert.ok(await window.page.locator('.debug-toolbar').isHidden());
    });
  });

  await row('once holdfs is gone, the terminal fails and gives no plain shell', async () => {
    host.sh(`rm ${holdfs}`);
    await window.reload();
    await window.command('Terminal: Create New Terminal');
    await window.notified(/terminal process.*(failed to launch|terminated with exit code)/);
    await eventually(async () => assert.equal(await window.terminal(), ''));
  });
});
