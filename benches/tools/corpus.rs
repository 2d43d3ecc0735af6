//! What the tools work on: a repository with a second branch, a C program and a lock file of real
//! npm packages. Beside it, `inputs` has npm's cache, an archive of small files and a large file.

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::process::Command;

use crate::common::repository::{Repository, file, output};

const FILES: usize = 7_300;
/// The branch `other` differs in this many.
const SWITCHED: usize = 2_000;
const MODULES: usize = 100;
const FILES_PER_MODULE: usize = 20;
const UNITS: usize = 12;
const LARGE: u64 = 512 << 20;

const MANIFEST: &str = include_str!("packages/package.json");
const LOCK: &str = include_str!("packages/package-lock.json");
/// Fills npm's cache. Only this reaches the registry, so it has the caller's own npm settings.
const DOWNLOAD: [&str; 4] = ["ci", "--ignore-scripts", "--no-audit", "--prefer-offline"];

const MAKEFILE: &str = "program: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^
CFLAGS = -O2\nclean:\n\trm -f program *.o\n";

fn put(path: &Path, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn generate() -> Repository {
    let repository = Repository::generate(FILES);
    let (root, scratch) = (&repository.root, repository.scratch());
    let sh = |script: &str| output(repository.command("sh").args(["-ec", script]));

    put(&root.join(".gitignore"), "node_modules\n");
    put(&root.join("package.json"), MANIFEST);
    put(&root.join("package-lock.json"), LOCK);
    put(&root.join("native/Makefile"), MAKEFILE);
    put(&root.join("native/main.c"), "int main(void) { return 0; }\n");
    for unit in 0..UNITS {
        let function = |n| {
            format!(
                "int f{unit}_{n}(char *s) {{ int h = {n}; while (*s) h = h * 31 + *s++; \
                 return printf(\"%d\", abs(h)); }}\n"
            )
        };
        let headers = "#include <stdio.h>\n#include <stdlib.h>\n".to_owned();
        let source = headers + &(0..25).map(function).collect::<String>();
        put(&root.join(format!("native/unit{unit}.c")), &source);
    }
    sh("git add .; git commit -qm Native; git checkout -qb other");
    let is_source = |(path, _): &(String, String)| path.ends_with(".ts");
    for (path, content) in
        (1..FILES).step_by(FILES / SWITCHED).map(file).filter(is_source).take(SWITCHED)
    {
        put(&root.join(path), &(content + "export const other = 1;\n"));
    }
    sh("git commit -qam Other; git checkout -q main; git gc -q");

    for module in 0..MODULES {
        let dir = scratch.join(format!("node_modules/m{module}"));
        put(&dir.join("package.json"), &format!("{{\"name\": \"m{module}\"}}\n"));
        for n in 1..=FILES_PER_MODULE {
            put(&dir.join(format!("lib/f{n}.js")), &file(module * FILES_PER_MODULE + n).1);
        }
    }
    sh("cd ..; mkdir inputs; tar -cf inputs/modules.tar node_modules");
    let mut noise = blake3::Hasher::new().finalize_xof().take(LARGE);
    io::copy(&mut noise, &mut fs::File::create(scratch.join("inputs/large")).unwrap()).unwrap();
    download_packages(&scratch.join("inputs/npm"));
    repository
}

/// Makes `link` lead to an npm cache with the locked packages, which later benchmarks use again.
fn download_packages(link: &Path) {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("npm");
    put(&dir.join("package.json"), MANIFEST);
    put(&dir.join("package-lock.json"), LOCK);
    output(Command::new("npm").current_dir(&dir).args(DOWNLOAD).args(["--cache", "cache"]));
    std::os::unix::fs::symlink(dir.join("cache"), link).unwrap();
}
