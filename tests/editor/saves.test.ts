// Saving, creating, renaming and deleting files on the IDE view, with no extension installed.

import assert from 'node:assert/strict';

import { Dir, eventually, onPath, scenario, type Window } from './harness/index.ts';

const SETTINGS = '.vscode/settings.json';
const MANIFEST = { scripts: { build: 'tsc', lint: 'eslint', start: 'node .', test: 'vitest' } };
const FILES = {
  'package.json': MANIFEST,
  'index.js': 'console.log(1);\n',
  'notes.txt': 'Buy milk\n',
  'old.txt': 'Old notes\n',
  'old.sh': 'echo old\n',
  'tools/build.sh': 'echo build\n',
  'tools/helper.js': 'export const one = 1;\n',
};

/** Opens `package.json` in a new tab, changes one script, and saves. */
async function saveScript(window: Window, name: string, command: string): Promise<void> {
  await window.open('package.json');
  // While an extension has the file open too, a new tab would get the text of the old one.
  await window.command('File: Revert File');
  await window.shows(JSON.stringify(MANIFEST, null, 2) + '\n');
  await window.replaceLine(`"${name}"`, `"${name}": "${command}",`);
  await window.save();
}

/** Ticks a box in Settings, and goes back to the search, since a box keeps every key to itself. */
async function tick(window: Window, setting: string): Promise<void> {
  const search = window.page.locator('.settings-header .view-line');
  await search.click();
  await window.press('Control+a');
  await window.type(`@id:${setting}`);
  await window.page.locator(`[data-key="${setting}"] .setting-value-checkbox`).click();
  await search.click();
}

scenario('files on the IDE view', async (host, step) => {
  const project = host.project(FILES);
  const view = project.mount();
  const window = await host.editor(view);
  const row = (name: string, body: () => Promise<void>): Promise<void> =>
    step(name, async () => {
      await window.tidy();
      project.rejectAll();
      await body();
    });
  const holdsText = (path: string, pattern: RegExp): Promise<void> =>
    eventually(() => assert.match(project.sh(`holdfs diff ${project.change(path).id}`), pattern));

  await row('a rejected save leaves its tab', async () => {
    await saveScript(window, 'build', 'rejected');
    await project.holds('package.json');
    await window.shows(/rejected/);
    project.reject('package.json');
    await window.shows(project.read('package.json'));
  });

  await row('two saves of one line are alternatives', async () => {
    await saveScript(window, 'build', 'first');
    await window.closeTabs();
    await saveScript(window, 'build', 'second');
    await project.holds('package.json', 'package.json');
    const builds = project.heldTexts('package.json').map((text) => /first|second/.exec(text)?.[0]);
    assert.deepEqual(builds.sort(), ['first', 'second']);
  });

  await row('two saves of different lines are merged', async () => {
    await saveScript(window, 'build', 'first');
    await window.closeTabs();
    await saveScript(window, 'lint', 'second');
    await project.holds('package.json');
    assert.deepEqual(JSON.parse(project.read('package.json')), MANIFEST);
    project.approve('package.json');
    const scripts = { ...MANIFEST.scripts, build: 'first', lint: 'second' };
    assert.deepEqual(JSON.parse(project.read('package.json')), { scripts });
    await window.shows(/first[^]*second/);
  });

  const boxes = {
    'that has no settings yet': ['git.allowForcePush', 'git.allowNoVerifyCommit'],
    'that has settings': ['git.alwaysSignOff', 'git.pruneOnFetch'],
  };
  for (const [which, settings] of Object.entries(boxes)) {
    await row(`two boxes are ticked in a project ${which}`, async () => {
      if (which === 'that has settings') project.write(SETTINGS, { 'editor.tabSize': 2 });
      await window.command('Preferences: Open Workspace Settings');
      for (const setting of settings) {
        await tick(window, setting);
        await holdsText(SETTINGS, new RegExp(setting));
      }
      await project.holds(SETTINGS);
      project.approve(SETTINGS);
      const landed = JSON.parse(project.read(SETTINGS)) as Record<string, unknown>;
      for (const setting of settings) assert.equal(landed[setting], true, setting);
    });
  }

  for (const name of ['deploy.sh', '.env']) {
    await row(`a new ${name} can be typed in, and saved twice`, async () => {
      await window.newFile(name);
      await window.tab(name).waitFor();
      for (const line of ['FIRST=1\n', 'SECOND=2\n']) {
        await window.append(line);
        await window.save();
      }
      await project.holds(name);
      assert.ok(!project.has(name));
      assert.equal(view.read(name), '');
      await window.shows('FIRST=1\nSECOND=2\n');
      project.approve(name);
      assert.equal(project.read(name), 'FIRST=1\nSECOND=2\n');
    });
  }

  await row('launch.json is created from Run and Debug', async () => {
    const launch = '.vscode/launch.json';
    await window.command('View: Show Run and Debug');
    await window.page.getByText('create a launch.json file').click();
    await window.pick('Node.js');
    await window.tab('launch.json').waitFor();
    await holdsText(launch, /Launch Program/);
    // The editor has written its template and read the file back, as empty. Neither text is lost.
    // In some runs it then begins an empty list in the tab, and offers entries for that.
    await window.shows(/^$|^\{\s*"configurations": \[\s*\]\s*\}$/);
    await window.press('Escape');
    await window.append('// typed\n');
    await window.save();
    await project.holds(launch, launch);
    assert.match(project.heldTexts(launch).sort().join(), /typed[^]*Launch Program/);
    assert.ok(!project.has(launch));
  });

  await row('source in a renamed folder that has a script can be read and edited', async () => {
    await window.rename('tools', 'scripts');
    await window.open('scripts/helper.js');
    await window.shows('export const one = 1;\n');
    await window.append('export const two = 2;\n');
    await window.save();
    assert.ok(!project.has('scripts/build.sh'));
    project.approve('scripts/build.sh');
    assert.match(project.read('scripts/helper.js'), /one[^]*two/);
    assert.ok(!project.has('tools'));
  });

  await row('a rejected rename brings the old name back', async () => {
    await window.rename('notes.txt', 'notes.sh');
    await window.entry('notes.sh').waitFor();
    project.reject('notes.sh');
    await window.entry('notes.txt').waitFor();
    await window.entry('notes.sh').waitFor({ state: 'detached' });
    assert.equal(project.read('notes.txt'), 'Buy milk\n');
  });

  // code-server has no trash. On the desktop, VS Code runs this same command.
  await row('the trash takes an ordinary file at once, and a script on approval', async () => {
    await window.command('File: Focus on Files Explorer');
    for (const name of ['old.txt', 'old.sh']) {
      await window.entry(name).waitFor();
      view.sh(`gio trash ${name}`);
      await window.entry(name).waitFor({ state: 'detached' });
    }
    await project.holds('old.sh');
    assert.deepEqual([project.has('old.txt'), project.has('old.sh')], [false, true]);
    project.approve('old.sh');
    assert.doesNotMatch(project.sh('ls -A'), /old|Trash/);
  });
});

scenario('mount --notify prints a path to open, even without notify-send', async (host) => {
  const project = host.project(FILES);
  host.sh(`ln -s ${onPath('fusermount3')} ${onPath('git')} bin`);
  const path = project.sh('PATH=$SCRATCH/bin holdfs mount --notify 2> "$SCRATCH/warning"');
  assert.match(host.read('warning'), /notify-send/);
  const window = await host.editor(new Dir(path, host.env));
  await saveScript(window, 'build', 'held');
  await project.holds('package.json');
});
