// Source Control on the IDE view, and what the extension says of writes that were held.

import assert from 'node:assert/strict';

import { Dir, eventually, extension, scenario } from './harness/index.ts';

const manifest = (build: string): object => ({
  name: 'shop',
  version: '1.4.0',
  scripts: { build, test: 'vitest' },
});

scenario('Source Control on the IDE view', async (host, step) => {
  const project = host.project({ 'package.json': manifest('tsc'), 'README.md': 'Hello\n' });
  host.sh(`git clone -q --bare ${project.root} remote; git clone -q remote colleague`);
  project.sh('git remote add origin "$SCRATCH/remote"; git fetch -q; git branch -u origin/main');
  const remote = new Dir(host.path('remote'), host.env);
  const colleague = new Dir(host.path('colleague'), host.env);
  // Extensions get the PATH of a login shell.
  host.write('home/.profile', 'PATH=$SCRATCH/bin:$PATH\n');
  const view = project.mount();
  const window = await host.editor(view, { extensions: [extension()] });

  await window.page.setViewportSize({ width: 1280, height: 520 });
  // Until it has found the repository, each of git's commands is an error.
  await window.page.locator('.statusbar').getByText('main').waitFor();

  const lists = (...names: string[]): Promise<void> =>
    eventually(async () => assert.deepEqual(await window.sourceControl(), names));

  /** Starts from a clean work tree on the remote's branch, with an empty queue. */
  const row = (name: string, body: () => Promise<void>): Promise<void> =>
    step(name, async () => {
      project.rejectAll();
      project.sh('git fetch -q; git reset -q --hard origin/main; git clean -qf; git stash clear');
      await window.tidy();
      await window.command('Source Control: Focus on Changes View');
      await window.command('Git: Refresh');
      await lists();
      await body();
    });

  /** Edits the README, then Stage All, Commit and Push. Returns the paths that this changed. */
  async function publish(message: string): Promise<string> {
    await window.open('README.md');
    await window.append(`${message}\n`);
    await window.save();
    await eventually(async () => assert.ok((await window.sourceControl()).includes('README.md')));
    await window.clickInSourceControl('Changes', 'Stage All Changes');
    await window.page.getByText('Staged Changes', { exact: true }).waitFor();
    await window.page.locator('.scm-editor .view-line').click();
    await window.type(message);
    await window.press('Control+Enter');
    await eventually(() => assert.equal(view.sh('git log -1 --format=%s'), message));
    await window.command('Git: Push');
    await eventually(() => assert.equal(remote.sh('git log -1 --format=%s'), message));
    return remote.sh('git diff --name-only HEAD~ HEAD');
  }

  await row('Pull, Stage All, Commit and Push revert nothing', async () => {
    colleague.write('package.json', manifest('tsc --strict'));
    colleague.sh('git commit -qam Theirs; git push -q');
    await window.command('Git: Pull');
    await project.holds('package.json');
    assert.equal(await publish('After a pull'), 'README.md');
    assert.match(remote.sh('git show HEAD:package.json'), /strict/);
    assert.doesNotMatch(project.read('package.json'), /strict/);

    project.approve('package.json');
    assert.match(project.read('package.json'), /strict/);
    await eventually(() => assert.equal(project.sh('git log -1 --format=%s'), 'After a pull'));
    assert.equal(project.sh('git status --porcelain'), '');
  });

  await row('Stage All passes a held new file by, until it is approved', async () => {
    view.write('deploy.sh', 'echo deploy\n');
    assert.equal(await publish('Beside a new file'), 'README.md');
    project.approve('deploy.sh');
    await lists('deploy.sh');
    assert.equal(await publish('With the new file'), 'README.md\ndeploy.sh');
    assert.equal(remote.sh('git show HEAD:deploy.sh'), 'echo deploy');
  });

  await row('a held save is announced and marked, and so is its rejection', async () => {
    await window.open('package.json');
    await window.replaceLine('"build"', '"build": "tsc --strict && node pack.js",');
    await window.save();
    await window.notified('Your save of package.json is held');
    await window.page.locator('.statusbar').getByText('1 held').click();
    await window.page.locator('.sidebar .monaco-list-row', { hasText: /changed$/ }).click();
    await window.page.locator('.monaco-diff-editor .char-insert').first().waitFor();
    // This is docs/editor.png.
    await window.screenshot('a held save');
    project.reject('package.json');
    await window.notified('Your change to package.json was rejected');
    await window.tab('package.json').click();
    await window.shows(project.read('package.json'));
  });

  const waysToDrop = {
    Discard: async () => {
      await window.clickInSourceControl('package.json', 'Discard Changes');
      await window.answer(/^Discard/);
    },
    Stash: async () => {
      await window.command('Git: Stash');
      await window.page.getByPlaceholder('Stash message').press('Enter');
    },
  };
  for (const [name, drop] of Object.entries(waysToDrop)) {
    await row(`${name} of a gated file says that it waits, and works once approved`, async () => {
      const committed = project.read('package.json');
      project.write('package.json', manifest('uncommitted'));
      await lists('package.json');
      await drop();
      await window.notified('A change to package.json is held');
      await lists();
      assert.match(project.read('package.json'), /uncommitted/);
      project.approve('package.json');
      assert.equal(project.read('package.json'), committed);
      if (name === 'Stash') assert.match(view.sh('git stash show -p'), /uncommitted/);
    });
  }
});
