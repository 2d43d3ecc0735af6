import assert from 'node:assert/strict';
import { test, type TestContext } from 'node:test';
import { Program } from '../src/program';
import { type Held, Queue } from '../src/queue';
import { change, program, scratch } from './samples';

const STATUS = `echo '{"project":"/p","held":[]}'`;

function standIn(context: TestContext, script: string): Program {
  const directory = scratch(context);
  const file = program(directory, script);
  return new Program(() => file, directory);
}

/** The first things that following reports. */
function heard(holdfs: Program, count: number): Promise<string[]> {
  return new Promise((resolve) => {
    const all: string[] = [];
    const add = (text: string) => {
      if (all.push(text) === count) {
        queueMicrotask(() => stop());
        resolve([...all]);
      }
    };
    const stop = holdfs.follow({
      status: ({ project }) => add(project),
      failure: ({ message, needsSetUp }) => add(needsSetUp ? `set up: ${message}` : message),
    });
  });
}

function held(path: string): Held {
  const [first] = new Queue().update([change('1a', path, 'a')]).arrived;
  assert.ok(first);
  return first;
}

test('a follower that ends is started again', async (context) => {
  const holdfs = standIn(context, `${STATUS}; printf 'error: gone\nhint: wait\n' >&2; exit 1`);
  assert.deepEqual(await heard(holdfs, 3), ['/p', 'gone; wait', '/p']);
});

test('a line that is no status is a failure, and following goes on', async (context) => {
  const holdfs = standIn(context, `echo '{"error":"busy"}'; echo null; ${STATUS}`);
  const [busy, unknown, good] = await heard(holdfs, 3);
  assert.deepEqual([busy, good], ['busy', '/p']);
  assert.match(unknown ?? '', /does not know/);
});

test('a holdfs that is too old or missing needs setting up', async (context) => {
  assert.match((await heard(standIn(context, 'exit 2'), 1)).join(), /^set up: .* is too old/);
  const missing = new Program(() => assert.fail('nowhere'), '/');
  assert.deepEqual(await heard(missing, 1), ['set up: nowhere']);
});

test('a name is one argument after `--`, and content goes on standard input', async (context) => {
  const holdfs = standIn(context, 'printf "<%s>" "$@"; cat');
  const version = held('--real $(x) \\xe9');
  assert.equal(
    (await holdfs.show(version, 'held')).toString(),
    '<show><--as-listed><--><1a><--real $(x) \\xe9>',
  );
  assert.equal(
    await holdfs.amend(version, Buffer.from('text')),
    '<amend><--as-listed><--><1a><--real $(x) \\xe9>text',
  );
});

test('what a failed command printed is not taken for content', async (context) => {
  const holdfs = standIn(context, 'echo half; echo "error: it changed" >&2; exit 1');
  await assert.rejects(holdfs.show(held('f'), 'real'), { message: 'it changed' });
  await assert.rejects(holdfs.amend(held('f'), Buffer.alloc(1 << 20)), { message: 'it changed' });
});
