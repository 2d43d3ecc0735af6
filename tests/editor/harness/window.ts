// What a person does and sees in VS Code's window.

import assert from 'node:assert/strict';
import { basename, join } from 'node:path';

import type { Locator, Page } from 'playwright-core';

import { fromRunner } from './installed.ts';
import { eventually } from './wait.ts';

export class Window {
  readonly page: Page;

  constructor(page: Page) {
    this.page = page;
  }

  /** Waits until the explorer lists the folder. */
  async ready(): Promise<void> {
    await this.page.locator('.explorer-folders-view .monaco-list-row').first().waitFor();
  }

  async reload(): Promise<void> {
    await this.page.reload();
    await this.page.locator('.monaco-workbench .statusbar').waitFor();
  }

  /** Saves a picture under `target/screens`, and returns its path. */
  async screenshot(name: string): Promise<string> {
    const path = join(fromRunner('HOLDFS_TEST_SCREENS'), `${name.replace(/\W+/g, '-')}.png`);
    await this.page.screenshot({ path });
    return path;
  }

  async press(key: string): Promise<void> {
    await this.page.keyboard.press(key);
  }

  /** Types at the cursor. */
  async type(text: string): Promise<void> {
    await this.page.keyboard.insertText(text);
  }

  /** Runs the command that has exactly this title in the palette, once there is one. */
  async command(title: string): Promise<void> {
    await this.#quickOpen(`>${title}`, title);
  }

  /** Chooses an entry of the list that a command has opened. */
  async pick(label: string | RegExp): Promise<void> {
    await this.#quickPick(label).click();
  }

  /** Opens a file by its path from the folder, and waits for its tab. */
  async open(path: string): Promise<void> {
    // Only a path with a slash is found without a search, which passes ignored files by.
    const folder = new URL(this.page.url()).searchParams.get('folder') ?? '';
    await this.#quickOpen(path.includes('/') ? path : join(folder, path), basename(path));
    await this.tab(basename(path)).and(this.page.locator('.active')).waitFor();
    await this.#lines().first().waitFor();
  }

  tab(name: string): Locator {
    return this.page.locator('.tabs-container .tab', {
      has: this.page.getByText(name, { exact: true }),
    });
  }

  /** The lines of the active editor that are on the screen. */
  async text(): Promise<string> {
    return textByPosition(this.#lines());
  }

  /** Waits until the active editor has this text, or a match. */
  async shows(expected: string | RegExp): Promise<void> {
    await eventually(async () => {
      const text = await this.text();
      if (typeof expected === 'string') assert.equal(text, expected);
      else assert.match(text, expected);
    });
  }

  /** Types over the first line that contains `old`, after its indentation. */
  async replaceLine(old: string, line: string): Promise<void> {
    await this.#lines().filter({ hasText: old }).first().click();
    for (const key of ['End', 'Shift+Home']) await this.press(key);
    await this.type(line);
    await this.#unsaved().waitFor();
  }

  /** Types at the end of the active editor. */
  async append(text: string): Promise<void> {
    await this.#lines().first().click();
    await this.press('Control+End');
    await this.type(text);
    await this.#unsaved().waitFor();
  }

  /** Saves the active editor, and waits until its tab says so. */
  async save(): Promise<void> {
    await this.press('Control+s');
    await this.#unsaved().waitFor({ state: 'detached' });
  }

  async closeTabs(): Promise<void> {
    await this.command('View: Close All Editors');
    await this.page.locator('.tabs-container .tab').first().waitFor({ state: 'detached' });
  }

  /** Closes whatever an earlier step has left open, unsaved text included. */
  async tidy(): Promise<void> {
    if (await this.dialog().isVisible()) await this.answer('Close Dialog');
    await this.press('Escape');
    while ((await this.page.locator('.tabs-container .tab.dirty').count()) > 0) {
      await this.command('View: Revert and Close Editor');
    }
    if ((await this.page.locator('.tabs-container .tab').count()) > 0) await this.closeTabs();
    if ((await this.notifications()).length > 0)
      await this.command('Notifications: Clear All Notifications');
  }

  /** The explorer's row for a file or folder that is on the screen. */
  entry(name: string): Locator {
    const has = this.page.getByText(name, { exact: true });
    return this.page.locator('.explorer-folders-view .monaco-list-row', { has });
  }

  /** Makes a file with the explorer's New File, by its path from the folder. */
  async newFile(path: string): Promise<void> {
    await this.command('File: Focus on Files Explorer');
    const list = this.page.locator('.explorer-folders-view .monaco-list');
    const box = await list.boundingBox();
    assert.ok(box);
    await list.dblclick({ position: { x: box.width / 2, y: box.height - 10 } });
    await this.#name(path);
  }

  async rename(name: string, newName: string): Promise<void> {
    await this.select(name);
    await this.press('F2');
    await this.#name(newName);
  }

  /** Clicks a row of the explorer, which keeps the keyboard. */
  async select(name: string): Promise<void> {
    await this.command('File: Focus on Files Explorer');
    await this.entry(name).click();
  }

  /** The rows of Source Control, each as its file's name. */
  async sourceControl(): Promise<string[]> {
    return this.page.locator('.scm-view .resource .label-name').allInnerTexts();
  }

  /** Clicks a button, such as "Stage Changes", on a file's or a group's row in Source Control. */
  async clickInSourceControl(name: string, button: string): Promise<void> {
    const has = this.page.getByText(name, { exact: true });
    const row = this.page.locator('.scm-view .monaco-list-row', { has });
    await row.hover();
    await row.getByRole('button', { name: button }).click();
  }

  /** The dialog that is open. */
  dialog(): Locator {
    return this.page.locator('.monaco-dialog-box');
  }

  /** Clicks a button of the dialog, once one is open. */
  async answer(button: string | RegExp): Promise<void> {
    await this.dialog().getByRole('button', { name: button }).click();
  }

  /** The messages of the notifications that are on the screen. */
  async notifications(): Promise<string[]> {
    return this.page
      .locator('.notification-list-item-message')
      .filter({ visible: true })
      .allInnerTexts();
  }

  /** A notification leaves the screen long before a test gives up waiting for another. */
  async showEarlierNotifications(): Promise<void> {
    const bell = this.page.locator('.statusbar .codicon-bell-dot');
    if (await bell.isVisible()) await bell.dispatchEvent('click');
  }

  /** Waits for a notification, and returns it so that its buttons can be clicked. */
  async notified(message: string | RegExp): Promise<Locator> {
    const notification = this.page.locator('.notification-list-item', { hasText: message }).first();
    await notification.waitFor();
    return notification;
  }

  /** The rows of the terminal that is on the screen. */
  terminalRows(): Locator {
    return this.page
      .locator('.terminal-wrapper.active .xterm-rows > div')
      .filter({ visible: true });
  }

  async terminal(): Promise<string> {
    return (await textByPosition(this.terminalRows())).trimEnd();
  }

  /** Waits until the terminal has a match. */
  async terminalShows(pattern: RegExp): Promise<void> {
    await eventually(async () => {
      assert.match(await this.terminal(), pattern);
    });
  }

  /** Follows the link with which a row of the terminal begins. */
  async clickInTerminal(pattern: RegExp): Promise<void> {
    const box = await this.terminalRows().filter({ hasText: pattern }).first().boundingBox();
    assert.ok(box);
    await this.page.mouse.move(box.x + 20, box.y + box.height / 2);
    await this.page.locator('.xterm-cursor-pointer, .monaco-hover:visible').first().waitFor();
    await this.page.keyboard.down('Control');
    await this.page.mouse.down();
    await this.page.mouse.up();
    await this.page.keyboard.up('Control');
  }

  /** Waits for the terminal's prompt, and enters a command line. */
  async enter(line: string): Promise<void> {
    await this.terminalShows(/[$#]$/);
    await this.page.locator('.terminal-wrapper.active textarea').focus();
    await this.type(line);
    await this.press('Enter');
  }

  #lines(): Locator {
    return this.page.locator(
      '.editor-group-container.active .editor-instance .view-lines > .view-line',
    );
  }

  #unsaved(): Locator {
    return this.page.locator('.editor-group-container.active .tab.active.dirty');
  }

  #quickPick(label: string | RegExp): Locator {
    const names = this.page.locator('.quick-input-list .label-name').filter({ visible: true });
    const whole = typeof label === 'string' ? new RegExp(`^${escaped(label)}$`) : label;
    return names.filter({ hasText: whole }).first();
  }

  /** The list does not take in what appears after it has opened, so this opens it until it has the label. */
  async #quickOpen(query: string, label: string): Promise<void> {
    const input = this.page.locator('.quick-input-box input');
    const briefly = { timeout: 4000 };
    await eventually(async () => {
      if (await input.isVisible()) await this.press('Escape');
      await this.press('F1');
      await input.fill(query, briefly);
      await this.#quickPick(label).waitFor(briefly);
    });
    await this.pick(label);
  }

  async #name(name: string): Promise<void> {
    const input = this.page.locator('.explorer-folders-view input');
    await input.fill(name);
    await input.press('Enter');
    await input.waitFor({ state: 'detached' });
  }
}

/** The editor reuses the elements of lines, so their order in the page is not that on the screen. */
async function textByPosition(lines: Locator): Promise<string> {
  const texts = await lines.evaluateAll((elements) =>
    elements
      .toSorted((one, other) => one.getBoundingClientRect().top - other.getBoundingClientRect().top)
      .map((element) => element.textContent),
  );
  return texts.join('\n').replaceAll('\u00a0', ' ');
}

function escaped(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}
