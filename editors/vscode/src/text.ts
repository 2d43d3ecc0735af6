// Names and other text that the agent may have chosen.

const LONGEST = 200;
// The characters that the holdfs command escapes too: controls, white space other than a space,
// and those that draw nothing.
const HIDDEN =
  /(?! )[\p{Cc}\p{Cs}\p{White_Space}\p{Default_Ignorable_Code_Point}\u2800\ufff9-\ufffc\u{13430}-\u{1343f}\u{1d159}]/gu;
// Notifications make a link of `[text](command:…)`, and labels make an icon of `$(name)`.
const MARKUP = /(?<=[\]$])\(/g;
const SHORT_ESCAPES: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

function escaped(character: string): string {
  return SHORT_ESCAPES[character] ?? `\\u{${(character.codePointAt(0) ?? 0).toString(16)}}`;
}

/**
 * Makes text safe for a notification, a label or a plain tooltip. Everything from holdfs passes
 * through here before it is displayed. Nothing in this extension displays Markdown.
 */
export function shown(text: string): string {
  const characters = Array.from(text);
  if (characters.length > 2 * LONGEST) {
    characters.splice(LONGEST, characters.length - 2 * LONGEST, '…');
  }
  return characters.join('').replace(HIDDEN, escaped).replace(MARKUP, escaped);
}

/** The bytes of a path in holdfs's JSON, where `\xNN` stands for one byte. */
export function pathBytes(listed: string): Buffer {
  const parts = listed.split(/\\x([0-9a-f]{2})/);
  return Buffer.concat(parts.map((part, index) => Buffer.from(part, index % 2 ? 'hex' : 'utf8')));
}

/** A listed path as the editor knows it, with U+FFFD for bytes that are not UTF-8. */
export function editorPath(listed: string): string {
  return listed.includes('\\x') ? pathBytes(listed).toString() : listed;
}

/** Whether a document with this text is what these bytes look like in the editor. */
export function isSameText(text: string, bytes: Buffer): boolean {
  const plain = (written: string) => written.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n');
  return plain(text) === plain(bytes.toString());
}

export function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? '' : 's'}`;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
