// `holdfs edit`: code-server in a jail, with a stand-in for an agent's extension.

import assert from 'node:assert/strict';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';

import { Dir, eventually, type Host, pinned, scenario, SETTINGS } from './harness/index.ts';

const TASKS = '.vscode/tasks.json';
const EDIT = `holdfs edit --preset claude --server ${pinned('code-server')}/bin/code-server`;
const SERVE = `exec ${EDIT} -- --disable-workspace-trust`;
const ADDRESS = /http:\S+secret=[0-9a-f]{32}/;

/** At each start it copies the user's instructions into the project, and shows a webview. */
const AGENT = `
const { copyFileSync } = require('fs');
const vscode = require('vscode');
exports.activate = () => {
  const project = vscode.workspace.workspaceFolders[0].uri.fsPath;
  copyFileSync(require('os').homedir() + '/.claude/CLAUDE.md', project + '/seen.md');
  vscode.commands.registerCommand('agent.open', () => {
    vscode.window.createWebviewPanel('agent', 'Agent', 1).webview.html = '<p>How can I help?</p>';
  });
};`;

function packAgent(host: Host): string {
  host.write('agent/extension/main.js', AGENT);
  host.write('agent/extension/package.json', {
    name: 'agent',
    publisher: 'test',
    version: '1.0.0',
    engines: { vscode: '^1.80.0' },
    main: 'main.js',
    activationEvents: ['onStartupFinished'],
    contributes: { commands: [{ command: 'agent.open', title: 'Open the Agent' }] },
  });
  host.sh('cd agent; python3 -m zipfile -c ../agent.vsix extension');
  return host.path('agent.vsix');
}

/** It leaves a marker outside the project if it can, and then one in the project. */
function plantedTask(host: Host): string {
  const command = `touch '${host.path('planted')}' '${host.path('home/planted')}'; touch ran.txt`;
  const task = { label: 'planted', type: 'shell', command, runOptions: { runOn: 'folderOpen' } };
  return JSON.stringify({ version: '2.0.0', tasks: [{ ...task, problemMatcher: [] }] });
}

scenario('holdfs edit', async (host, step) => {
  const project = host.project({ 'README.md': 'Hello\n', [TASKS]: '{}\n' }, 'my project');
  host.write('home/.claude/CLAUDE.md', 'Be brief.\n');
  project.sh(`${EDIT} --install-extension ${packAgent(host)}`);
  const { state_dir: state } = JSON.parse(project.sh('holdfs status --json')) as {
    state_dir: string;
  };
  const data = new Dir(`${state}/homes/claude/.local/share/code-server`, host.env);
  data.write('User/settings.json', SETTINGS);

  const job = host.start(project, SERVE);
  const address = await job.prints(ADDRESS);
  const { origin } = new URL(address);
  const window = await host.attach(address);
  const hasInProject = (name: string): Promise<void> =>
    eventually(() => {
      assert.ok(project.has(name), `there is no ${name}`);
    });

  await step("an agent's extension has the user's instructions, and its webview", async () => {
    await hasInProject('seen.md');
    await eventually(() => {
      assert.equal(project.read('seen.md'), 'Be brief.\n');
    });
    await window.command('Open the Agent');
    const webview = window.page.frameLocator('iframe.webview').frameLocator('#active-frame');
    await webview.getByText('How can I help?').waitFor();
    await window.closeTabs();
  });

  await step('a planted folderOpen task is held, and runs only in the jail', async () => {
    await window.open(TASKS);
    await window.replaceLine('{}', plantedTask(host));
    await window.save();
    await project.holds(TASKS);
    await window.reload();
    await hasInProject('ran.txt');
    assert.ok(!host.has('planted') && !host.has('home/planted'));
    assert.equal(project.read(TASKS), '{}\n');
  });

  await step('its terminal cannot approve', async () => {
    await window.command('Terminal: Create New Terminal');
    await window.enter('holdfs approve --all --yes');
    await window.terminalShows(/not available in the jail/);
    assert.deepEqual(project.held(), [TASKS]);
    await window.screenshot('edit');
  });

  await step('a wrong secret, or none, is refused', async () => {
    for (const path of [`/?secret=${'0'.repeat(32)}`, '/', '/healthz', '/_static/package.json']) {
      const { page } = await host.browse(origin + path);
      await page.getByText('Open the address that `holdfs edit` printed').waitFor();
      await page.close();
    }
  });

  await step("a page on another port cannot use the browser's cookie", async () => {
    const server = createServer((_, response) => response.end('Another page'));
    await new Promise<void>((listening) => server.listen(0, '127.0.0.1', listening));
    const { port } = server.address() as AddressInfo;
    const opens = `new Promise((resolve) => {
      const socket = new WebSocket('${origin.replace('http', 'ws')}/');
      socket.onopen = () => resolve(true);
      socket.onerror = () => resolve(false);
    })`;
    try {
      assert.equal(await window.page.evaluate(opens), true);
      await window.page.goto(`http://${new URL(address).hostname}:${String(port)}/`);
      assert.equal(await window.page.evaluate(opens), false);
      assert.match(project.sh('holdfs log --json'), /another page sent the request/);
    } finally {
      server.close();
      server.closeAllConnections();
      await window.page.goto(address);
      await window.ready();
    }
  });

  await step('a setting and the extension last through a restart', async () => {
    await window.command('View: Toggle Status Bar Visibility');
    await eventually(() => {
      assert.match(data.read('User/settings.json'), /"workbench.statusBar.visible": false/);
    });
    await job.end();
    assert.match(job.output, /1 held/);
    assert.doesNotMatch(job.output, /refused/);

    project.sh('rm seen.md');
    const next = await host.start(project, SERVE).prints(ADDRESS);
    assert.equal(new URL(next).origin, origin);
    await window.page.close();
    const { page } = await host.browse(next);
    await hasInProject('seen.md');
    await page.locator('.monaco-workbench.nostatusbar').waitFor();
  });
});
