// The fields of `holdfs status --json` that the extension reads. docs/commands.md describes them.

export type View = 'ide' | 'agent';

export interface Version {
  kind: string;
  mode: number;
  size: number;
  blake3: string | null;
}

export interface Edit {
  path: string;
  old: Version | null;
  new: Version | null;
  view: View;
  conflict: boolean;
  commit: string | null;
  withheld: boolean;
  shelved?: boolean;
}

export interface Change {
  id: string;
  tree: string | null;
  trigger: string;
  tool: string;
  reason: string;
  conflict: boolean;
  alternatives: string[];
  edits: Edit[];
  edit_count: number;
  paths: string[];
  // A jail is not told these two.
  effects?: { path: string; text: string }[];
  commits?: { ref: string; count: number; newest: { subject: string }[] }[];
}

export interface Status {
  project: string;
  jailed: boolean;
  here: { path: string; view: View | null } | null;
  held: Change[];
  held_count: number;
}

/** Reads one line of `status --json --follow`. Throws if the line tells of a failure. */
export function parseStatus(line: string): Status {
  const answer = JSON.parse(line) as Partial<Status & { error: string }> | null;
  if (typeof answer?.error === 'string') {
    throw new Error(answer.error);
  }
  const hasEdits = (change: Change) => Array.isArray(change.edits);
  if (typeof answer?.project !== 'string' || !answer.held?.every(hasEdits)) {
    throw new Error('its status is in a form that this extension does not know');
  }
  return answer as Status;
}
