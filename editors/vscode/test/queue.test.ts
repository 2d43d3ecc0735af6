import assert from 'node:assert/strict';
import { test } from 'node:test';
import { type Held, Queue } from '../src/queue';
import type { Change } from '../src/status';
import { change } from './samples';

const slots = (versions: readonly Held[]) =>
  versions.map((held) => `${held.change.id} in ${held.slot}`);

function after(before: Change[], now: Change[]) {
  const queue = new Queue();
  queue.update(before);
  const { arrived, left } = queue.update(now);
  return { arrived: slots(arrived), left: slots(left), held: slots(queue.at('f')) };
}

test('a file that is written again keeps its slot', () => {
  assert.deepEqual(after([change('1', 'f', 'a')], [change('2', 'f', 'b')]), {
    arrived: ['2 in 0'],
    left: [],
    held: ['2 in 0'],
  });
});

test('a new id for the same content is no news', () => {
  assert.deepEqual(after([change('1', 'f', 'a')], [change('2', 'f', 'a')]), {
    arrived: [],
    left: [],
    held: ['2 in 0'],
  });
});

test('a version that becomes an alternative keeps its slot', () => {
  const now = [change('2', 'f', 'b'), change('3', 'f', 'a', { shelved: true })];
  assert.deepEqual(after([change('1', 'f', 'a')], now), {
    arrived: ['2 in 1'],
    left: [],
    held: ['2 in 1', '3 in 0'],
  });
});

test('an alternative does not take the slot of one that left', () => {
  const before = [change('1', 'f', 'a'), change('2', 'f', 'b')];
  assert.deepEqual(after(before, [change('3', 'f', 'b')]), {
    arrived: [],
    left: ['1 in 0'],
    held: ['3 in 1'],
  });
});

test("the agent's version never stands in for the editor's", () => {
  const { arrived, left } = after(
    [change('1', 'f', 'a')],
    [change('2', 'f', 'a', { view: 'agent' })],
  );
  assert.deepEqual([arrived, left], [['2 in 0'], ['1 in 0']]);
});

test('of the versions of a path in one change, the last counts', () => {
  const inCommit = change('1', 'f', 'a', { commit: 'c' });
  const queue = new Queue();
  queue.update([{ ...inCommit, edits: [...inCommit.edits, ...change('1', 'f', 'b').edits] }]);
  assert.deepEqual(
    queue.at('f').map(({ edit }) => edit.new?.blake3),
    ['b'],
  );
});

test('two names that are not UTF-8 stay apart, though the editor sees one', () => {
  const queue = new Queue();
  queue.update([change('1', '\\xe8', 'a'), change('2', '\\xe9', 'b')]);
  assert.equal(queue.at('\ufffd').length, 2);
  assert.equal(queue.find('\\xe9', () => true)?.change.id, '2');
});
