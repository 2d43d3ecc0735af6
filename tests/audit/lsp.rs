//! Just enough of an editor to open a file in a language server.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::thread;
use std::time::Duration;

use crossbeam_channel::Receiver;
use serde_json::{Value, json};

use crate::harness::Dir;

/// A server that has been silent for this long is taken to have given up.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Session {
    /// The file that is opened, and its language.
    pub file: (&'static str, &'static str),
    pub initialization_options: Value,
    /// The answer to every question about the editor's settings.
    pub settings: Value,
    /// Requests about the file's first character, each of which is waited for.
    pub requests: &'static [&'static str],
    /// Text in the message by which the server shows that its work in the background is done.
    pub done: Option<&'static str>,
}

impl Session {
    /// Whether the server that `command` starts went through the whole session.
    pub fn hold(&self, mut command: Command, project: &Dir) -> bool {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (sender, messages) = crossbeam_channel::unbounded();
        let mut output = BufReader::new(server.stdout.take().unwrap());
        thread::spawn(move || {
            while let Some(message) = read_message(&mut output)
                && sender.send(message).is_ok()
            {}
        });
        let input = server.stdin.take().unwrap();
        let mut editor = Editor { session: self, input, messages, is_done: self.done.is_none() };
        let finished = editor.open(project).is_ok();
        // The end of its input ends a server, and lets strace finish its file.
        let Editor { input, messages, .. } = editor;
        drop(input);
        while messages.recv_timeout(Duration::from_secs(5)).is_ok() {}
        server.kill().unwrap();
        server.wait().unwrap();
        finished
    }
}

struct Editor<'a> {
    session: &'a Session,
    input: ChildStdin,
    messages: Receiver<Value>,
    is_done: bool,
}

impl Editor<'_> {
    fn open(&mut self, project: &Dir) -> io::Result<()> {
        let (file, language) = self.session.file;
        let [root, uri] =
            [&project.root, &project.path(file)].map(|path| format!("file://{}", path.display()));
        let capabilities = json!({
            "workspace": {"configuration": true, "workspaceFolders": true},
            "textDocument": {"publishDiagnostics": {}, "hover": {}},
            "experimental": {"serverStatusNotification": true},
        });
        let start = json!({
            "processId": null, "rootUri": root, "rootPath": project.root,
            "workspaceFolders": [{"uri": root, "name": "sample"}],
            "capabilities": capabilities,
            "initializationOptions": self.session.initialization_options,
        });
        self.request("initialize", start)?;
        self.send(json!({"method": "initialized", "params": {}}))?;
        let text = project.read(file);
        let document = json!({"uri": uri, "languageId": language, "version": 1, "text": text});
        self.send(json!({"method": "textDocument/didOpen", "params": {"textDocument": document}}))?;
        for method in self.session.requests {
            let place =
                json!({"textDocument": {"uri": uri}, "position": {"line": 0, "character": 0}});
            self.request(method, place)?;
        }
        while !self.is_done {
            self.receive()?;
        }
        self.request("shutdown", Value::Null)?;
        self.send(json!({"method": "exit"}))
    }

    /// No method is asked for twice, so its name serves as the request's id.
    fn request(&mut self, method: &str, params: Value) -> io::Result<()> {
        self.send(json!({"id": method, "method": method, "params": params}))?;
        while self.receive()?["id"] != method {}
        Ok(())
    }

    /// The server's next message, which has been answered if it is a request.
    fn receive(&mut self) -> io::Result<Value> {
        let message = self.messages.recv_timeout(PATIENCE).map_err(io::Error::other)?;
        self.is_done |= self.session.done.is_some_and(|done| message.to_string().contains(done));
        if message["method"].is_string() && !message["id"].is_null() {
            let asked = message["params"]["items"].as_array();
            let result = asked.map(|items| vec![&self.session.settings; items.len()]);
            self.send(json!({"id": message["id"], "result": result}))?;
        }
        Ok(message)
    }

    fn send(&mut self, mut message: Value) -> io::Result<()> {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        write!(self.input, "Content-Length: {}\r\n\r\n{body}", body.len())
    }
}

fn read_message(output: &mut impl BufRead) -> Option<Value> {
    let mut length = 0;
    for line in output.lines() {
        let line = line.ok()?;
        if line.is_empty() {
            break;
        }
        if let Some(number) = line.strip_prefix("Content-Length: ") {
            length = number.parse().ok()?;
        }
    }
    let mut body = vec![0; length];
    output.read_exact(&mut body).ok()?;
    serde_json::from_slice(&body).ok()
}
