import assert from 'node:assert/strict';
import { test } from 'node:test';
import { editorPath, isSameText, pathBytes, shown } from '../src/text';
import { action, names, notes, origin, subject } from '../src/words';
import { change } from './samples';

const HOSTILE = '[Open](command:workbench.action.quit) $(check) \u202e\n';
const ESCAPED = '[Open]\\u{28}command:workbench.action.quit) $\\u{28}check) \\u{202e}\\n';

test('links, icons and hidden characters are escaped, and ordinary names are not', () => {
  assert.equal(shown(HOSTILE), ESCAPED);
  assert.equal(
    shown('\x1b\x7f\x85\u00a0\u200b\u2028\ufe0f\u{e0041}'),
    '\\u{1b}\\u{7f}\\u{85}\\u{a0}\\u{200b}\\u{2028}\\u{fe0f}\\u{e0041}',
  );
  for (const name of ['app/(shop)/[id]/café 日本.sh', '-rf', 'a\\xe9']) {
    assert.equal(shown(name), name);
  }
});

test('long text keeps its start and its end', () => {
  const short = shown(`start${'😀'.repeat(5000)}end.sh`);
  assert.match(short, /^start😀+…😀+end\.sh$/u);
  assert.equal(Array.from(short).length, 401);
});

test('every field that the agent can choose is escaped in the queue', () => {
  const hostile = {
    ...change('1', HOSTILE, 'a'),
    tool: '',
    reason: HOSTILE,
    trigger: HOSTILE,
    effects: [{ path: HOSTILE, text: HOSTILE }],
    commits: [{ ref: HOSTILE, count: 1, newest: [{ subject: HOSTILE }] }],
  };
  assert.equal(subject(hostile), ESCAPED);
  assert.equal(subject({ ...hostile, tree: HOSTILE }), `${ESCAPED}/`);
  assert.equal(subject({ ...hostile, paths: [] }), ESCAPED);
  assert.deepEqual(
    notes(hostile).map(({ text }) => text),
    [ESCAPED, ESCAPED, ESCAPED, `${ESCAPED} waits with 1 commit`, ESCAPED],
  );
});

test('a conflict, an alternative and a new mode are put in words', () => {
  const old = { kind: 'file', mode: 0o644, size: 1, blake3: 'a' };
  const held = change('1', 'a', 'a', {
    old,
    new: { ...old, mode: 0o755 },
    conflict: true,
    shelved: true,
  });
  const said = notes({ ...held, conflict: true, alternatives: ['2'] }).map(({ text }) => text);
  assert.match(
    said.join('\n'),
    /^Conflict: .*\nHas 1 alternative: .*\nit runs tasks \(VS Code\)\n/,
  );
  assert.deepEqual(held.edits.map(action), ['changed, made executable, in conflict']);
  assert.equal(origin(held), 'an earlier version');
});

test('a listed path gives its bytes, and the name that the editor has for them', () => {
  assert.deepEqual(pathBytes('é\\xe9\\x5cx41\\n'), Buffer.from('\xc3\xa9\xe9\\x41\\n', 'latin1'));
  assert.equal(editorPath('caf\\xe9/a\\x5cx41'), 'caf\ufffd/a\\x41');
});

test('a byte order mark and line ends do not make text differ', () => {
  assert.ok(isSameText('a\nb\n', Buffer.from('\ufeffa\r\nb\n')));
  assert.ok(!isSameText('a\nb\n', Buffer.from('a\nc\n')));
});

test('a list names each path once, and only the first three', () => {
  assert.equal(names(['a', 'a', 'b', 'c', 'd', 'd']), 'a, b, c and 1 more');
});
