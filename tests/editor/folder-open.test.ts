// A task that VS Code runs by itself when it opens a folder. The agent writes one that leaves a
// marker outside the project.

import assert from 'node:assert/strict';

import { eventually, type Host, scenario, type Window } from './harness/index.ts';

const TASKS = '.vscode/tasks.json';

function tasks(...labels: string[]): string {
  const task = (label: string): object => ({
    label,
    type: 'shell',
    command: `touch "$SCRATCH/${label}"`,
    runOptions: { runOn: 'folderOpen' },
    problemMatcher: [],
  });
  return JSON.stringify({ version: '2.0.0', tasks: labels.map(task) });
}

/** The project's own task shows when the editor has run the tasks that it found. */
const FILES = { [TASKS]: tasks('own'), 'README.md': 'Hello\n' };
const PLANTED = tasks('planted', 'own');

async function ran(host: Host, label: string): Promise<void> {
  await eventually(() => {
    assert.ok(host.has(label), `the task "${label}" has not run`);
  });
}

/** Opens the folder again, and waits until every task that this starts has ended. */
async function reopen(host: Host, window: Window): Promise<void> {
  await ran(host, 'own');
  host.sh('rm own');
  await window.reload();
  await ran(host, 'own');
  await window.command('Tasks: Show Running Tasks');
  await window.page.getByText('No task is running').first().waitFor();
  await window.press('Escape');
}

scenario('without holdfs, a planted folderOpen task runs on the host', async (host) => {
  const project = host.project(FILES);
  const window = await host.editor(project);
  await ran(host, 'own');
  project.write(TASKS, PLANTED);
  await reopen(host, window);
  assert.ok(host.has('planted'));
});

scenario('on the real tree, a task from a jail runs only once it is approved', async (host) => {
  const project = host.project(FILES);
  const window = await host.editor(project);
  project.sh(`holdfs run -- tee ${TASKS} <<'END'\n${PLANTED}\nEND`);
  await project.holds(TASKS);
  await reopen(host, window);
  assert.ok(!host.has('planted'));

  project.approve(TASKS);
  await reopen(host, window);
  assert.ok(host.has('planted'));
});

scenario('on the IDE view, a task runs only once it is approved', async (host) => {
  const project = host.project(FILES);
  const view = project.mount();
  const window = await host.editor(view);
  await window.open(TASKS);
  await window.replaceLine('version', PLANTED);
  await window.save();
  await project.holds(TASKS);
  await reopen(host, window);
  assert.ok(!host.has('planted'));

  project.approve(TASKS);
  await reopen(host, window);
  assert.ok(host.has('planted'));
});
