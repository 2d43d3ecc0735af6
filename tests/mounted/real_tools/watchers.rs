//! Neovim and Node's file watcher on the IDE view, and Node's in the jail.

use crate::harness::{Jail, Project, eventually};

/// Saves `notes.md`, then reports the first lines of both buffers whenever an event reloads one.
/// The watcher is the one in docs/editors.md.
const NEOVIM: &str = r#"
vim.cmd('edit .exrc | split notes.md')
vim.fn.setline(1, 'saved')
vim.cmd('write')
local function report()
  local lines = { vim.fn.getbufline('notes.md', 1)[1], vim.fn.getbufline('.exrc', 1)[1] }
  vim.fn.writefile({ table.concat(lines, ' ') }, vim.env.SCRATCH .. '/seen')
end
vim.api.nvim_create_autocmd('FileChangedShellPost', { callback = vim.schedule_wrap(report) })
local watcher = (vim.uv or vim.loop).new_fs_event()
watcher:start('.', {}, vim.schedule_wrap(function() vim.cmd('checktime') end))
report()
"#;

const NODE: &str = r#"
const fs = require('fs');
const read = (name) => { try { return fs.readFileSync(name, 'utf8').trim(); } catch { return '?'; } };
const report = () =>
  fs.writeFileSync(process.env.SCRATCH + '/seen', `${read('notes.md')} ${read('.exrc')}`);
fs.writeFileSync('notes.md', 'saved\n');
fs.watch('.', report);
report();
"#;

#[test]
fn neovim_saves_reloads_and_sees_an_approval() {
    check("watch.lua", NEOVIM, "nvim --headless --clean -n -c 'luafile ../watch.lua'");
}

#[test]
fn node_saves_reloads_and_sees_an_approval() {
    check("watch.js", NODE, "node ../watch.js");
}

#[test]
fn node_in_a_jail_hears_the_host() {
    let project = Project::with("put notes.md one");
    let mut jail = Jail::start(&project, "");
    let script = "fs.watch('.', (_, name) => console.log(name)); console.log('ready')";
    jail.sh(&format!(r#"touch /tmp/seen; node -e "{script}" >> /tmp/seen & true"#));
    eventually("it watches", || jail.sh("cat /tmp/seen") == "ready");
    project.real.sh("put new.md host");
    eventually("it hears", || jail.sh("cat /tmp/seen").contains("new.md"));
    jail.end().succeeded();
}

fn check(name: &str, script: &str, command: &str) {
    let project = Project::with("put notes.md one; put .exrc old; touch ../seen");
    std::fs::write(project.scratch.path(name), script).unwrap();
    let (agent, ide) = (project.agent(), project.ide());
    let mut tool = ide.spawn(&format!("exec {command}"));
    let sees = |text: &str| {
        eventually(&format!("it sees {text:?}"), || project.scratch.read("seen") == text);
    };
    sees("saved old");
    assert_eq!(project.real.read("notes.md"), "saved");
    project.real.sh("put notes.md host");
    sees("host old");
    agent.sh("put .exrc approved; put notes.md the-agent");
    sees("the-agent old");
    project.approve();
    sees("the-agent approved");
    rustix::process::kill_process(tool.pid(), rustix::process::Signal::KILL).unwrap();
    eventually("it ends", || !tool.is_running());
}
