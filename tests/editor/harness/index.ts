// What a scenario imports.

import { test } from 'node:test';

import { Host } from './host.ts';

export { Host, SETTINGS } from './host.ts';
export { extension, onPath, pinned, REPOSITORY } from './installed.ts';
export { Project } from './project.ts';
export { Dir, Job } from './shell.ts';
export { eventually } from './wait.ts';
export { Window } from './window.ts';

/** Runs a part of a scenario as a test of its own. The next step runs even if this one fails. */
export type Step = (name: string, body: () => Promise<void>) => Promise<void>;

/** A test with a host of its own. A failure leaves a screenshot of each window. */
export function scenario(name: string, body: (host: Host, step: Step) => Promise<void>): void {
  void test(name, async (context) => {
    const host = new Host();
    context.after(() => host.close());
    const watched = async (title: string, part: () => Promise<void>): Promise<void> => {
      try {
        await part();
      } catch (error) {
        for (const path of await host.screenshots(`failed ${title}`)) context.diagnostic(path);
        throw error;
      }
    };
    const step: Step = (title, part) => context.test(title, () => watched(title, part));
    await watched(name, () => body(host, step));
  });
}
