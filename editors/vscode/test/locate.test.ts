import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { relative } from 'node:path';
import { test } from 'node:test';
import { locate, type Search } from '../src/locate';
import { program, scratch } from './samples';

function search(top: string, PATH: string, more: Partial<Search> = {}): string {
  return locate({ setting: undefined, env: { PATH }, home: `${top}/home`, folders: [], ...more });
}

test('the setting comes first, then PATH, then the two usual directories', (context) => {
  const top = scratch(context);
  assert.throws(() => search(top, `${top}/bin`), /Install it, or set holdfs.path/);
  for (const directory of ['home/.local/bin', 'home/.cargo/bin', 'bin']) {
    const made = program(`${top}/${directory}`);
    assert.equal(search(top, `${top}/bin`), made);
  }
  const chosen = program(`${top}/home/own`);
  assert.equal(search(top, `${top}/bin`, { setting: '~/own/holdfs' }), chosen);
});

test('a wrong setting is an error, although PATH has the program', (context) => {
  const top = scratch(context);
  const good = program(`${top}/bin`);
  for (const setting of [`${top}/missing`, `${top}/bin`, relative('.', good)]) {
    assert.throws(() => search(top, `${top}/bin`, { setting }), /must be the absolute path/);
  }
});

test('a relative PATH entry is passed over', (context) => {
  const top = scratch(context);
  program(`${top}/bin`);
  assert.throws(() => search(top, relative('.', `${top}/bin`)), /not on PATH/);
});

test('nothing is taken from the workspace, through links in either direction', (context) => {
  const top = scratch(context);
  const good = program(`${top}/bin`);
  program(`${top}/work/..bin`);
  fs.symlinkSync(`${top}/work/..bin`, `${top}/inward`);
  fs.symlinkSync(`${top}/bin`, `${top}/work/outward`);
  fs.symlinkSync(`${top}/work`, `${top}/opened`);
  for (const entry of ['work/..bin', 'inward', 'work/outward']) {
    const PATH = `${top}/${entry}:${top}/bin`;
    assert.equal(search(top, PATH), `${top}/${entry}/holdfs`);
    assert.equal(search(top, PATH, { folders: [`${top}/opened`] }), good);
  }
});

test('nothing is taken from the repository around the workspace, or from a known project', (context) => {
  const top = scratch(context);
  const [inRepository, inProject, good] = ['repository', 'project', 'other'].map((name) =>
    program(`${top}/${name}/bin`),
  );
  const found = () =>
    search(top, `${top}/repository/bin:${top}/project/bin:${top}/other/bin`, {
      folders: [`${top}/repository/src`],
    });
  assert.equal(found(), inRepository);
  fs.mkdirSync(`${top}/repository/.git`);
  assert.equal(found(), inProject);
  const state = `${top}/home/.local/state/holdfs/project-0`;
  fs.mkdirSync(state, { recursive: true });
  fs.writeFileSync(`${state}/project.json`, JSON.stringify({ v: 1, root: `${top}/project` }));
  assert.equal(found(), good);
});

test('a workspace on the home directory does not hide ~/.cargo/bin', (context) => {
  const top = scratch(context);
  const installed = program(`${top}/home/.cargo/bin`);
  assert.equal(search(top, '', { folders: [`${top}/home`] }), installed);
});
