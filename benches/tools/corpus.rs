//! What the tools work on: a repository with a second branch and a C program, an archive of
//! `node_modules`, and a large file.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use crate::common::repository::{Repository, file, output};

const FILES: usize = 20_000;
/// The branch `other` differs in this many.
const SWITCHED: usize = 2_000;
const MODULES: usize = 100;
const FILES_PER_MODULE: usize = 20;
const UNITS: usize = 12;
const LARGE: u64 = 512 << 20;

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

    put(&root.join("package.json"), "{\"name\": \"root\"}\n");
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
    for (path, content) in (1..FILES).step_by(FILES / SWITCHED).map(file) {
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
    sh("cd ..; tar -cf modules.tar node_modules");
    let mut noise = blake3::Hasher::new().finalize_xof().take(LARGE);
    io::copy(&mut noise, &mut fs::File::create(scratch.join("large")).unwrap()).unwrap();
    repository
}
