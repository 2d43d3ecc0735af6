// The URIs of held files and of the real versions beside them.

import * as vscode from 'vscode';
import type { Side } from './program';
import type { Project, Projects } from './projects';
import type { Held } from './queue';
import { shown } from './text';

export const SCHEME = 'holdfs';

/** Names one version across changes of id. Commands take this, since it survives as JSON. */
export interface Address {
  root: string;
  path: string;
  view: string;
  slot: number;
}

export function addressOf(project: Project, { edit, slot }: Held): Address {
  return { root: project.status.project, path: edit.path, view: edit.view, slot };
}

export function lookUp(
  projects: Projects,
  address: Address,
): { project: Project; held: Held } | undefined {
  const project = projects.withRoot(address.root);
  const held = project?.queue.find(
    address.path,
    ({ edit, slot }) => edit.view === address.view && slot === address.slot,
  );
  return project && held && { project, held };
}

/**
 * Many extensions ignore the scheme, and go by a file's name or language: npm's offers to run the
 * scripts of any `package.json`, and JSON's fetches any `$schema`. So the name gets an ending, which
 * the manifest gives to languages of our own. The editor puts the name in its notifications.
 */
export function uriOf(address: Address, side: Side): vscode.Uri {
  const query = Buffer.from(
    JSON.stringify([address.root, address.path, address.view, address.slot, side]),
  );
  // The manifest's patterns would take a backslash for a separator, and match nothing.
  const path = `/holdfs/${shown(address.path).replaceAll('\\', '⧵')} (${side})`;
  return vscode.Uri.from({ scheme: SCHEME, path, query: query.toString('base64url') });
}

export function parseUri(uri: vscode.Uri): { address: Address; side: Side } | undefined {
  try {
    const text = Buffer.from(uri.query, 'base64url').toString();
    const [root, path, view, slot, side] = JSON.parse(text) as [
      string,
      string,
      string,
      number,
      Side,
    ];
    const address = { root, path, view, slot };
    return uriOf(address, side).toString() === uri.toString() ? { address, side } : undefined;
  } catch {
    return undefined;
  }
}
