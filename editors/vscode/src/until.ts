import type { Event } from 'vscode';

/** Checks a condition at each event, until it holds or the time is over. Gives whether it holds. */
export function until(
  event: Event<unknown>,
  condition: () => boolean,
  milliseconds: number,
): Promise<boolean> {
  if (condition()) {
    return Promise.resolve(true);
  }
  return new Promise((resolve) => {
    const finish = () => {
      clearTimeout(timer);
      listening.dispose();
      resolve(condition());
    };
    const timer = setTimeout(finish, milliseconds);
    const listening = event(() => {
      if (condition()) {
        finish();
      }
    });
  });
}
