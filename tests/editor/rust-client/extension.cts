// Stands in for rust-analyzer's extension, which no package registry has. Like that one, it hands
// the `rust-analyzer` settings to the real server, tells it of saves and shows its diagnostics.

/* eslint-disable @typescript-eslint/no-require-imports -- The editor loads only CommonJS. */
const { spawn } = require('node:child_process') as typeof import('node:child_process');
const vscode = require('vscode') as typeof import('vscode');

interface Message {
  id?: number;
  method?: string;
  params: { uri: string; diagnostics: { message: string; range: { start: { line: number } } }[] };
}

function show(problems: import('vscode').DiagnosticCollection, { params }: Message): void {
  const diagnostics = params.diagnostics.map(({ message, range: { start } }) => {
    return new vscode.Diagnostic(new vscode.Range(start.line, 0, start.line + 1, 0), message);
  });
  problems.set(vscode.Uri.parse(params.uri), diagnostics);
}

function activate(): void {
  const root = vscode.workspace.workspaceFolders?.[0]?.uri;
  const problems = vscode.languages.createDiagnosticCollection('rust');
  const server = spawn('rust-analyzer', { cwd: root?.fsPath, stdio: ['pipe', 'pipe', 'ignore'] });
  const send = (message: object): void => {
    const body = JSON.stringify({ jsonrpc: '2.0', ...message });
    server.stdin.write(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
  };

  let unread = Buffer.alloc(0);
  server.stdout.on('data', (bytes: Buffer) => {
    unread = Buffer.concat([unread, bytes]);
    for (;;) {
      const header = /^Content-Length: (\d+)\r\n\r\n/.exec(unread.toString('latin1', 0, 40));
      const end = header ? header[0].length + Number(header[1]) : Infinity;
      if (!header || unread.length < end) return;
      const message = JSON.parse(unread.toString('utf8', header[0].length, end)) as Message;
      unread = unread.subarray(end);
      if (message.method === 'textDocument/publishDiagnostics') show(problems, message);
      if (message.id === 1 && !message.method) send({ method: 'initialized', params: {} });
    }
  });

  const initializationOptions = vscode.workspace.getConfiguration().get('rust-analyzer');
  const params = { rootUri: root?.toString(), capabilities: {}, initializationOptions };
  send({ id: 1, method: 'initialize', params });
  vscode.workspace.onDidSaveTextDocument(({ uri }) => {
    send({ method: 'textDocument/didSave', params: { textDocument: { uri: uri.toString() } } });
  });
}

module.exports = { activate };
