import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';

const read = (name: string) => readFileSync(`${__dirname}/../../${name}`, 'utf8');
const manifest = JSON.parse(read('package.json')) as {
  version: string;
  dependencies?: object;
  contributes: { configuration: { properties: Record<string, { scope: string }> } };
};

test('no workspace can give a setting', () => {
  const scopes = Object.values(manifest.contributes.configuration.properties).map(
    ({ scope }) => scope,
  );
  assert.deepEqual(new Set(scopes), new Set(['machine']));
});

test('nothing is needed at run time, and the lock file names no registry', () => {
  assert.equal(manifest.dependencies, undefined);
  assert.doesNotMatch(read('package-lock.json'), /"resolved"/);
});

test('the extension has the version of holdfs', () => {
  assert.equal(/^version = "(.*)"$/m.exec(read('../../Cargo.toml'))?.[1], manifest.version);
});
