//! Which files a command runs. A program's operands are data, unless it is an interpreter or is
//! not known at all.

use std::collections::HashMap;

use super::Content;
use super::follow::{As, At, Follower};
use super::found::Extent;
use super::input::{Input, Reader, STANDARD_INPUT, is_standard_input};
use super::read::CommandLine;
use super::shell::{self, Machine, UNKNOWN, Word};
use crate::bytes::encode;
use crate::path::RelPath;
use crate::version::Kind;

/// Words that a command follows, perhaps after options.
const PREFIXES: &str = "! { if then else elif do while until time exec command builtin env sudo nice nohup \
    timeout xargs cross-env cross-env-shell npx pnpx bunx uvx export local declare readonly";
/// Programs that a command follows after `run`, `exec` or `x`.
const RUNNERS: &str = "uv poetry pipenv pdm hatch pixi rye bundle mise conda deno go";
/// Programs that only read, check, test or rewrite the files that they are given.
const READERS: &str = "[ [[ test echo printf cat cp mv rm ln mkdir touch chmod ls grep rg sed tee git head \
    tail wc diff find for case cmp sort tar zip eslint prettier biome stylelint oxlint tsc esbuild swc babel \
    rollup tsup vite webpack jest vitest mocha ava playwright pytest py.test unittest ruff black isort flake8 \
    pylint mypy pyright rubocop rspec shellcheck shfmt gofmt rustfmt cargo rustc watch_file code rimraf \
    oxfmt dprint xo standard tap tsd rolldown tsdown typedoc cypress ty bandit pyupgrade autoflake yapf \
    pycodestyle pydocstyle codespell typos cspell goimports golangci-lint luacheck stylua phpunit phpstan";
/// The readers that other programs wrap. No other tool has a subcommand of such a name.
const TESTERS: &str = "pytest unittest jest vitest mocha ava tap rspec eslint prettier tsc";
/// Task runners whose recipes are not read.
const UNREAD: &str = "just task rake tox nox invoke gradle gradlew mvn mvnw composer turbo nx";
const SCRIPTS: &str = "py pyw js mjs cjs jsx ts mts cts tsx rb pl php lua r go sh bash zsh fish awk tcl \
    exs jl groovy kts swift ps1 jar";
/// Options whose value is loaded, whatever the program.
const LOADING: &str = "--config --config-file --rcfile --require --import --loader --experimental-loader \
    --preload --plugin --rulesdir --env-file --eslintrc";
/// What editors and agents put for the directory in which a command starts.
const ROOTS: &str = "workspaceFolder workspaceRoot cwd CLAUDE_PROJECT_DIR GEMINI_PROJECT_DIR CURSOR_PROJECT_DIR \
    FACTORY_PROJECT_DIR ZED_WORKTREE_ROOT MISE_PROJECT_ROOT INIT_CWD CURDIR localWorkspaceFolder";
/// The most commands that are taken out of other commands' words, for one text.
const MOST_INNER: usize = 200;

fn among(list: &str, word: &[u8]) -> bool {
    list.split_ascii_whitespace().any(|it| it.as_bytes() == word)
}

pub fn basename(word: &[u8]) -> &[u8] {
    word.rsplit(|&b| b == b'/').next().unwrap_or_default()
}

pub fn is_script(word: &[u8]) -> bool {
    let name = basename(word).to_ascii_lowercase();
    name.iter()
        .rposition(|&b| b == b'.')
        .is_some_and(|dot| dot > 0 && among(SCRIPTS, &name[dot + 1..]))
}

/// The language that a program of this name interprets.
pub fn language(program: &[u8]) -> Option<As> {
    let name = basename(program);
    let stem = &name[..name.iter().take_while(|b| b.is_ascii_alphabetic() || **b == b'-').count()];
    match stem {
        b"sh" | b"bash" | b"zsh" | b"dash" | b"ksh" if stem == name => Some(As::Shell),
        b"python" | b"pypy" => Some(As::Python),
        b"node" | b"nodejs" | b"tsx" | b"ts-node" | b"jiti" | b"zx" => Some(As::JavaScript),
        b"ruby" => Some(As::Ruby),
        b"perl" | b"php" | b"lua" | b"luajit" | b"Rscript" | b"fish" | b"pwsh" => Some(As::Program),
        _ => None,
    }
}

pub fn quote(word: &str) -> String {
    match word.bytes().all(|b| b.is_ascii_alphanumeric() || b"/._-=:@,+${}".contains(&b))
        && !word.is_empty()
    {
        true => word.into(),
        false => format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"")),
    }
}

struct Session<'a, 'b> {
    follower: &'a mut Follower<'b>,
    at: At,
    /// A branch that changes directory may not be taken, so names count from here too.
    start: RelPath,
    variables: HashMap<Word, Word>,
    inner: usize,
    /// Only assignments count.
    is_dotenv: bool,
    reader: Option<Reader>,
}

impl Follower<'_> {
    fn session(&mut self, at: &At, text: &[u8], root: &RelPath, is_dotenv: bool) {
        let (root, file) = (self.absolute(root), self.absolute(&at.file));
        let mut variables: HashMap<_, _> =
            ROOTS.split_ascii_whitespace().map(|it| (it.into(), root.clone())).collect();
        variables.extend(
            [("0", file.clone()), ("BASH_SOURCE", file), ("PWD", self.absolute(&at.cwd))]
                .map(|(name, it)| (name.into(), it)),
        );
        variables
            .extend(self.home.map(|it| ("HOME".into(), it.as_os_str().as_encoded_bytes().into())));
        let start = at.cwd.clone();
        let mut session = Session {
            follower: self,
            at: at.clone(),
            start,
            variables,
            inner: 0,
            is_dotenv,
            reader: None,
        };
        shell::interpret(text, &mut session);
        if session.inner == MOST_INNER {
            self.note(at, format!("it has more than {MOST_INNER} commands within commands"));
            self.salvage(at, text);
        }
    }

    pub fn shell(&mut self, at: &At, text: &[u8]) {
        self.session(at, text, &at.cwd, false);
    }

    /// A command of a settings file, which starts in `cwd` if that is given.
    pub fn command(&mut self, at: &At, text: &[u8], cwd: Option<&str>) {
        self.runs(at, text);
        let cd = cwd.map(|it| format!("cd {}\n", quote(it))).unwrap_or_default();
        self.shell(at, &[cd.as_bytes(), text].concat());
    }

    pub fn dotenv(&mut self, at: &At, text: &[u8]) {
        self.session(at, text, &at.cwd, true);
    }

    /// A setting's value, with the editor's variables in it replaced.
    pub fn expand(&self, at: &At, text: &str) -> Vec<u8> {
        let root = self.absolute(&at.cwd);
        let roots =
            ["${workspaceFolder}", "${workspaceRoot}", "{{config_root}}", "{{ config_root }}"];
        let rest = roots.iter().find_map(|it| text.strip_prefix(it));
        rest.map_or(text.into(), |rest| [&root, rest.as_bytes()].concat())
    }

    /// The variables that lead a program to code.
    pub fn variable(&mut self, at: &At, name: &[u8], value: &[u8]) {
        let known = value
            .split(|&b| b == b':')
            .filter(|it| !it.is_empty() && !it.contains(&UNKNOWN) && !it.contains(&b'$'));
        for part in known {
            let is_top = self.resolve(&at.cwd, part).is_some_and(|it| it.is_root());
            match name {
                b"PATH" if !is_top => drop(self.dir(at, part, Extent::Programs)),
                b"PYTHONPATH" => drop(self.dir(at, part, Extent::PythonPath)),
                b"BASH_ENV" => self.file(at, part, Some(As::Shell)),
                b"PYTHONSTARTUP" => self.file(at, part, Some(As::Python)),
                b"LD_PRELOAD" | b"GIT_CONFIG_GLOBAL" => self.file(at, part, None),
                b"ZDOTDIR" | b"CODEX_HOME" | b"CLAUDE_CONFIG_DIR" | b"XDG_CONFIG_HOME"
                | b"CARGO_HOME" => {
                    self.dir(at, part, Extent::Tree);
                }
                b"NODE_OPTIONS" => {
                    let words = part.split(|b| b" =\"'".contains(b)).filter(|it| is_script(it));
                    words.for_each(|it| self.file(at, it, Some(As::JavaScript)));
                }
                _ => {}
            }
        }
    }
}

impl Machine for Session<'_, '_> {
    fn variables(&mut self) -> &mut HashMap<Word, Word> {
        &mut self.variables
    }

    fn apart(&mut self, work: &mut dyn FnMut(&mut dyn Machine) -> Option<Word>) -> Option<Word> {
        let cwd = self.at.cwd.clone();
        let printed = work(self);
        self.cd(cwd);
        printed
    }

    fn take_reader(&mut self) -> Option<Reader> {
        self.reader.take()
    }

    fn feed(&mut self, Reader { language, cwd }: &Reader, input: &Input) {
        let before = self.at.cwd.clone();
        self.cd(cwd.clone());
        match input {
            Input::Text(text) => self.code(language, text),
            Input::File(word) => {
                self.file(word, Some(language.clone()));
                // Its imports count from the current directory, not from its own.
                if matches!(language, As::Python | As::JavaScript)
                    && !self.at.is_in_child_process()
                    && let Some(path) = self.follower.resolve(cwd, word)
                    && let Some(text) = self.follower.text(&path)
                {
                    self.code(language, &text);
                }
            }
            Input::Document(_) | Input::Computed => self.code(language, &[UNKNOWN]),
        }
        self.cd(before);
    }

    fn run(&mut self, mut words: &[Word]) -> Option<Word> {
        self.reader = None;
        let mut is_prefixed = false;
        while let Some((first, rest)) = words.split_first() {
            let is_option =
                first.starts_with(b"-") || first.first().is_some_and(u8::is_ascii_digit);
            if among(PREFIXES, basename(first)) {
                is_prefixed = true;
            } else if !(self.assign(first) || is_prefixed && is_option) {
                return if self.is_dotenv { None } else { self.program(first, rest) };
            }
            words = rest;
        }
        None
    }
}

impl Session<'_, '_> {
    fn cd(&mut self, cwd: RelPath) {
        self.variables.insert("PWD".into(), self.follower.absolute(&cwd));
        self.at.cwd = cwd;
    }

    fn assign(&mut self, word: &[u8]) -> bool {
        let name =
            &word[..word.iter().take_while(|b| b.is_ascii_alphanumeric() || **b == b'_').count()];
        let Some(value) = word[name.len()..].strip_prefix(b"=").filter(|_| !name.is_empty()) else {
            return false;
        };
        self.follower.variable(&self.at, name, value);
        self.variables.insert(name.into(), value.into());
        true
    }

    fn again(&mut self, work: impl FnOnce(&mut Self)) {
        if self.inner < MOST_INNER {
            self.inner += 1;
            work(self);
        }
    }

    /// Code that an interpreter gets as text.
    fn code(&mut self, language: &As, text: &[u8]) {
        let why = match language {
            _ if text.trim_ascii() == [UNKNOWN] => {
                "it runs code that only running it would spell out"
            }
            As::Program => "what it loads is not looked for in this language",
            As::Shell => return self.again(|session| shell::interpret(text, session)),
            _ => return self.again(|session| session.follower.inline(&session.at, language, text)),
        };
        self.follower.note(&self.at, why.into());
    }

    fn read_input(&mut self, language: As) {
        self.reader = Some(Reader { language, cwd: self.at.cwd.clone() });
    }

    fn file(&mut self, word: &[u8], how: Option<As>) {
        if word.contains(&UNKNOWN) || word.contains(&b'*') {
            let shown: Vec<_> = word.split(|&b| b == UNKNOWN).map(encode).collect();
            let why =
                format!("it runs `{}`, which only running it would spell out", shown.join("$…"));
            return self.follower.note(&self.at, why);
        }
        self.follower.file(&self.at, word, how.clone());
        let from_start = self.at.in_dir(self.start.clone());
        let other = self.follower.resolve(&self.start, word).filter(|_| self.start != self.at.cwd);
        if other.is_some_and(|it| self.follower.content.kind(&it) == Some(Kind::File)) {
            self.follower.file(&from_start, word, how);
        }
    }

    fn program(&mut self, program: &[u8], args: &[Word]) -> Option<Word> {
        let operands: Vec<_> =
            args.iter().filter(|it| !it.starts_with(b"-")).map(Vec::as_slice).collect();
        let (name, first) = (basename(program), operands.first().copied());
        if program.contains(&b'/') || program == [UNKNOWN] {
            self.file(program, Some(As::Program));
        }
        self.loaded(args);
        match (name, first) {
            (b"cd" | b"pushd", Some(dir)) => {
                let dir = self.follower.resolve(&self.at.cwd, dir)?;
                self.cd(dir);
            }
            (b"pwd", _) => return Some(self.follower.absolute(&self.at.cwd)),
            (b"dirname", Some(path)) => return Some(shell::dirname(path)),
            (b"realpath" | b"readlink" | b"expand_path", Some(path)) => {
                return self
                    .follower
                    .resolve(&self.at.cwd, path)
                    .map(|it| self.follower.absolute(&it));
            }
            (b"git", _) if args.iter().any(|it| it == b"--show-toplevel") => {
                let is_top = |dir: &RelPath| {
                    dir.join(".git").is_ok_and(|it| self.follower.content.kind(&it).is_some())
                };
                let top = self.at.cwd.ancestors().chain([self.at.cwd.clone()]).rfind(is_top);
                return Some(self.follower.absolute(&top.unwrap_or_default()));
            }
            (b"source" | b".", Some(file)) if is_standard_input(file) => self.read_input(As::Shell),
            (b"source" | b".", Some(file)) => self.file(file, Some(As::Shell)),
            (b"eval", _) => self.again(|it| shell::interpret(&args.join(&b' '), it)),
            (b"source_env" | b"source_env_if_exists", Some(file)) => self.source_env(file),
            (b"source_up" | b"source_up_if_exists", _) => {
                let dirs = [RelPath::root()]
                    .into_iter()
                    .chain(self.at.cwd.ancestors())
                    .filter(|_| !self.at.cwd.is_root());
                for dir in dirs.collect::<Vec<_>>() {
                    self.follower.file(
                        &self.at.in_dir(dir),
                        first.unwrap_or(b".envrc"),
                        Some(As::Shell),
                    );
                }
            }
            (b"dotenv" | b"dotenv_if_exists", _) if operands.len() < 2 => {
                self.file(first.unwrap_or(b".env"), Some(As::Dotenv))
            }
            (b"PATH_add", _) => self.follower.variable(&self.at, b"PATH", &operands.join(&b':')),
            (b"path_add", Some(variable)) => {
                self.follower.variable(&self.at, variable, &operands[1..].join(&b':'))
            }
            (b"husky", _) => self.follower.hooks(
                &self.at,
                first.filter(|it| !among("install init", it)).unwrap_or(b".husky"),
            ),
            (b"make" | b"gmake", _) => {
                // A redirected file is no goal.
                self.make(args.split(|arg| arg == STANDARD_INPUT).next().unwrap_or_default())
            }
            (b"npm" | b"pnpm" | b"yarn" | b"bun", Some(_)) => self.package_manager(name, args),
            (b"run-s" | b"run-p" | b"npm-run-all", _) => {
                operands.iter().for_each(|it| self.script(it))
            }
            _ if among(RUNNERS, name) && first.is_some_and(|it| among("run exec x", it)) => {
                self.after(args)
            }
            _ if among(READERS, name) => {}
            // `go vet a.go`, `deno lint a.ts`
            (_, Some(verb)) if among(RUNNERS, name) && !is_script(verb) => {}
            (_, Some(recipe)) if among(UNREAD, name) => {
                let (name, recipe) = (encode(name), encode(recipe));
                self.follower
                    .note(&self.at, format!("what `{name} {recipe}` runs is not looked for"));
            }
            _ => match language(name) {
                Some(how) => self.interpreter(how, args),
                None => self.unknown(program, args),
            },
        }
        None
    }

    /// It may run any script that it is given, or be a wrapper such as `coverage run -m pytest`.
    fn unknown(&mut self, program: &[u8], args: &[Word]) {
        let is_known = |it: &Word| among(TESTERS, it) || language(it).is_some() && !is_script(it);
        let (own, wrapped) = args.split_at(args.iter().position(is_known).unwrap_or(args.len()));
        let is_url = |word: &[u8]| word.windows(3).any(|it| it == b"://");
        let is_path = |it: &&Word| !it.starts_with(b"-") && !it.contains(&b' ') && !is_url(it);
        for word in own.iter().filter(is_path).filter(|it| is_script(it)) {
            self.file(word, Some(As::Program));
        }
        if !wrapped.is_empty() {
            self.again(|it| drop(it.run(wrapped)));
        }
        // A shell looks a bare name up in `PATH`, but a hook manager may take it for a file.
        let bare = Some(program).filter(|it| !it.contains(&b'/') && is_script(it));
        let path = bare.and_then(|it| self.follower.resolve(&self.at.cwd, it));
        if path.is_some_and(|it| self.follower.is(&it, Kind::File)) {
            self.file(program, Some(As::Program));
        }
    }

    fn loaded(&mut self, args: &[Word]) {
        for (at, arg) in args.iter().enumerate() {
            let mut parts = arg.splitn(2, |&b| b == b'=');
            let option = parts.next().unwrap_or_default();
            let value = parts.next().or(args.get(at + 1).map(Vec::as_slice)).unwrap_or_default();
            let is_short =
                matches!(option, b"-r" | b"-c") && is_script(value) && !value.contains(&b' ');
            if is_short
                || among(LOADING, option)
                    && basename(value).contains(&b'.')
                    && !value.contains(&b'=')
            {
                self.file(value, Some(As::Program));
            }
        }
    }

    /// The command after a runner's verb. Its options may have values, so it starts at the first
    /// word that is a known program or a script, or else right after them.
    fn after(&mut self, args: &[Word]) {
        let rest = &args[args.iter().position(|it| !it.starts_with(b"-")).map_or(0, |at| at + 1)..];
        let is_known = |it: &Word| language(it).is_some() || is_script(it) || among(READERS, it);
        let start = rest
            .iter()
            .position(is_known)
            .or_else(|| rest.iter().position(|it| !it.starts_with(b"-")));
        match &rest[start.unwrap_or(rest.len())..] {
            [script, ..] if is_script(script) => self.file(script, Some(As::Program)),
            words => self.again(|it| drop(it.run(words))),
        }
    }

    fn interpreter(&mut self, how: As, args: &[Word]) {
        let mut rest = args.iter().enumerate();
        while let Some((at, arg)) = rest.next() {
            let is_inline = arg.starts_with(b"-") && !arg.starts_with(b"--") && arg.ends_with(b"c");
            match (&how, &arg[..], args.get(at + 1)) {
                (As::Shell, _, Some(text)) if is_inline => {
                    return self.again(|it| {
                        drop(it.apart(&mut |it| {
                            shell::interpret(text, it);
                            None
                        }))
                    });
                }
                (As::Python, b"-m", Some(module)) => {
                    return self.follower.python_option_m(&self.at, module);
                }
                (As::Python, [b'-', b'm', module @ ..], _) => {
                    return self.follower.python_option_m(&self.at, module);
                }
                (As::Python, b"-c", Some(text))
                | (As::JavaScript, b"-e" | b"-p" | b"--eval", Some(text)) => {
                    return self.code(&how, text);
                }
                (As::JavaScript, b"--test", _)
                | (As::Ruby | As::Program, b"-e" | b"-E" | b"-pe" | b"-ne", _) => return,
                (As::Shell, b"-o" | b"-euo" | b"-eo", _)
                | (As::Python, b"-W" | b"-X", _)
                | (As::JavaScript, b"-r", _) => drop(rest.next()),
                (_, option, _) if among(LOADING, option) => drop(rest.next()),
                (As::Shell, b"-", _) => {}
                (As::Shell, [b'-', flags @ ..], _) if flags.contains(&b's') && flags[0] != b'-' => {
                    // `sh -s` takes every operand for an argument, but `sh -s -c` takes a command.
                    if !args.iter().any(|arg| arg == b"-c") {
                        break;
                    }
                }
                (_, name, _) if is_standard_input(name) => break,
                (_, [b'-', ..], _) | (As::JavaScript, b"watch", _) => {}
                (As::JavaScript, script, _) if !is_script(script) && !script.contains(&UNKNOWN) => {
                    return self.follower.node_main(&self.at, script);
                }
                (_, script, _) => return self.file(script, Some(how)),
            }
        }
        self.read_input(how);
    }

    fn source_env(&mut self, word: &[u8]) {
        let Some(path) = self.follower.resolve(&self.at.cwd, word) else {
            return self.file(word, None);
        };
        let path = if self.follower.is(&path, Kind::Dir) {
            path.join(".envrc").expect("a valid name")
        } else {
            path
        };
        // direnv runs it in its own directory.
        self.follower.file(&self.at.in_dir(path.parent()), path.name(), Some(As::Shell));
    }

    fn script(&mut self, name: &[u8]) {
        let dirs = [RelPath::root()]
            .into_iter()
            .chain(self.at.cwd.ancestors())
            .chain([self.at.cwd.clone()]);
        let manifests: Vec<_> = dirs.filter_map(|dir| dir.join("package.json").ok()).collect();
        if let Some(manifest) = manifests.iter().rfind(|it| self.follower.is(it, Kind::File)) {
            let name = String::from_utf8_lossy(name).into();
            self.follower.enter(&self.at.in_dir(manifest.parent()), manifest, As::Script(name));
        }
    }

    /// The words that are no options, and the directory that one of `options` gives.
    fn operands_in<'w>(&mut self, args: &'w [Word], options: &str) -> (Vec<&'w [u8]>, RelPath) {
        let (mut operands, mut dir, mut rest) = (Vec::new(), self.at.cwd.clone(), args.iter());
        while let Some(arg) = rest.next() {
            if among(options, arg) {
                dir = rest
                    .next()
                    .and_then(|it| self.follower.resolve(&self.at.cwd, it))
                    .unwrap_or(dir);
            } else if !arg.starts_with(b"-") && !arg.contains(&b'=') {
                operands.push(&arg[..]);
            }
        }
        (operands, dir)
    }

    fn package_manager(&mut self, name: &[u8], args: &[Word]) {
        let (operands, dir) = self.operands_in(args, "--prefix --cwd --dir -C");
        let before = std::mem::replace(&mut self.at.cwd, dir);
        match operands[..] {
            [b"exec" | b"dlx" | b"x", ..] => self.after(args),
            [b"run", file, ..] | [file, ..] if name == b"bun" && is_script(file) => {
                self.file(file, Some(As::JavaScript))
            }
            [b"run" | b"run-script", script, ..] => self.script(script),
            [script, ..] => {
                self.script(script);
                // All but npm also take the name of a program.
                let rest: Vec<Word> = operands.iter().map(|it| it.to_vec()).collect();
                if name != b"npm" && language(script).is_some() {
                    self.again(|it| drop(it.run(&rest)));
                }
            }
            [] => {}
        }
        self.at.cwd = before;
    }

    fn make(&mut self, args: &[Word]) {
        let CommandLine { directories, makefiles, invocation } = CommandLine::parse(args);
        let mut at = self.at.clone();
        for dir in directories {
            at.cwd = self.follower.resolve(&at.cwd, dir).unwrap_or(at.cwd);
        }
        for file in &makefiles {
            self.follower.file(&at, file, Some(As::Make(invocation.clone())));
        }
        if makefiles.is_empty() {
            let names = ["GNUmakefile", "makefile", "Makefile"];
            let paths = names.map(|name| at.cwd.join(name).expect("a valid name"));
            if let Some(found) = paths.iter().find(|path| self.follower.is(path, Kind::File)) {
                self.follower.enter(&at, found, As::Make(invocation));
            }
        }
    }
}
