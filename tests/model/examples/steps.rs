//! Runs steps that are written like shell commands, with `; ` between them and no quoting.
//!
//! | Step | Does |
//! |---|---|
//! | `put PATH TEXT` | Writes a line, making the directories above it |
//! | `rm PATH` | Removes a file, or a directory with all that is in it |
//! | `mkdir PATH` | Makes a directory and those above it |
//! | `chmod MODE PATH` | Sets a file's mode, in octal |
//! | `create PATH TEXT` | Writes a line to a file that must be new. Only in a view |
//! | `append PATH TEXT` | Adds a line. Only in a view |
//! | `mv A B`, `exchange A B`, `ln A B` | One system call. Only in a view |

use crate::files::{Files, Item, Op, within};
use crate::kernel::Kernel;

/// The command of each step, its first argument, and the rest.
fn parse(steps: &str) -> impl Iterator<Item = [&str; 3]> {
    steps.split("; ").filter(|step| !step.is_empty()).map(|step| {
        let mut words = step.splitn(3, ' ');
        std::array::from_fn(|_| words.next().unwrap_or(""))
    })
}

/// The directories above `path`, from the top.
fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

fn mode(octal: &str) -> u32 {
    u32::from_str_radix(octal, 8).unwrap()
}

/// Calls `put` with each item that the steps write or remove. `real` reads the real tree.
pub fn on_host(steps: &str, real: impl Fn() -> Files, put: impl Fn(&str, Option<&Item>)) {
    for step in parse(steps) {
        let files = real();
        let (path, item) = match step {
            ["put", path, text] => (path, Some(Item::text(&format!("{text}\n")))),
            ["rm", path, ""] => (path, None),
            ["mkdir", path, ""] => (path, Some(Item::Dir)),
            ["chmod", octal, path] => {
                let Item::File(text, _) = &files[path] else { panic!("{path} is not a file") };
                (path, Some(Item::File(text.clone(), mode(octal))))
            }
            _ => panic!("the host has no step {step:?}"),
        };
        for dir in parents(path).filter(|dir| !files.contains_key(*dir)) {
            put(dir, Some(&Item::Dir));
        }
        put(path, item.as_ref());
    }
}

/// Every step must succeed.
pub fn in_view(steps: &str, view: &Kernel) {
    let run = |op: Op| view.run(&op).unwrap_or_else(|error| panic!("{op:?} of {steps}: {error}"));
    let make_parents = |path: &str| {
        for dir in parents(path).filter(|dir| !view.has(dir).unwrap()) {
            run(Op::Mkdir(dir.into()));
        }
    };
    for step in parse(steps) {
        match step {
            ["put", path, text] => {
                make_parents(path);
                run(Op::Write(path.into(), format!("{text}\n")));
            }
            ["rm", top, ""] => {
                assert!(view.has(top).unwrap(), "there is no {top} to remove");
                for (path, item) in view.files().into_iter().rev() {
                    if within(&path, top) {
                        run(if item == Item::Dir { Op::Rmdir(path) } else { Op::Unlink(path) });
                    }
                }
            }
            ["mkdir", path, ""] => {
                make_parents(path);
                run(Op::Mkdir(path.into()));
            }
            ["chmod", octal, path] => run(Op::Chmod(path.into(), mode(octal))),
            ["create", path, text] => {
                assert!(!view.has(path).unwrap(), "{path} is not new");
                let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL;
                let handle = view.open(path, flags).unwrap();
                view.write(handle, Some(0), format!("{text}\n")).unwrap();
                view.close(handle);
            }
            ["append", path, text] => run(Op::Append(path.into(), format!("{text}\n"))),
            ["mv", from, to] => run(Op::Rename(from.into(), to.into())),
            ["exchange", from, to] => run(Op::Exchange(from.into(), to.into())),
            ["ln", from, to] => run(Op::Link(from.into(), to.into())),
            _ => panic!("a view has no step {step:?}"),
        }
    }
}
