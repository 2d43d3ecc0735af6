// Waiting for conditions.

import { setTimeout as sleep } from 'node:timers/promises';

/** How long any one wait may take, in milliseconds. Only a test that fails waits this long. */
export const PATIENCE = 1000 * Number(process.env.HOLDFS_TEST_PATIENCE ?? 90);

/** Repeats `check` until it throws nothing, and returns its result. */
export async function eventually<T>(check: () => T | Promise<T>): Promise<T> {
  const deadline = Date.now() + PATIENCE;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(200);
  }
}
