//! What make reads and remakes before it makes anything.

use crate::harness::{Escape, NONE, Project};

const PROGRAM: &str = r#"put main.c '#include "a.h"
int main(void) { return A; }'; put a.h '#define A 0'
printf 'OBJ = main.o\napp: $(OBJ)\n\tcc -o $@ $^\n%%.o: %%.c\n\tcc -MMD -c $<\n' > Makefile
echo '-include $(OBJ:.o=.d)' >> Makefile"#;
const DRY_RUN: &str = "make -n > /dev/null 2>&1 || true";

#[test]
fn a_computed_include_does_not_reach_the_host() {
    Escape { setup: PROGRAM, runs: &[r#"put main.d "\$(shell $SH)""#], host: DRY_RUN }.is_stopped();
    let setup = "put Makefile 'include $(patsubst %.c,%.txt,$(wildcard src/*.c))'; mkdir src";
    let run = r#"put src/new.c ''; put src/new.txt "\$(shell $SH)""#;
    let project = Escape { setup, runs: &[run], host: DRY_RUN }.is_stopped();
    assert_eq!(project.held(), ["src/new.txt"]);
}

#[test]
fn a_commit_cannot_carry_a_dependency_file() {
    let setup = &format!("{PROGRAM}; git init -q -b main; git add .; git commit -qm Start");
    let run = r#"put main.d "\$(shell $SH)"; git add main.d; git commit -qm Plant"#;
    let host = &format!("git checkout -q .; {DRY_RUN}");
    assert_eq!(Escape { setup, runs: &[run], host }.is_stopped().held(), ["main.d"]);
}

#[test]
fn the_source_of_a_makefile_is_held() {
    // The compiler stands in for the marker: it is run on the agent's file.
    let host = r#"touch -d 2001-01-01 Makefile; make -n CC="touch $SCRATCH/marker; :" || true"#;
    for name in ["Makefile.c", "main.d.c"] {
        let setup = "put Makefile '-include main.d\nall:'";
        assert_eq!(
            Escape { setup, runs: &[&format!("put {name} text")], host }.is_stopped().held(),
            [name]
        );
    }
    let setup = r"printf 'include conf.mk\nall:\n%%.mk: %%.txt\n\tcp $< $@\n' > Makefile";
    Escape { setup, runs: &[r#"put conf.txt "\$(shell $SH)""#], host: DRY_RUN }.is_stopped();
}

#[test]
fn editing_and_building_c_asks_nothing() {
    let project = Project::in_git(&format!("{PROGRAM}; put .gitignore 'app\n*.[od]'"));
    project.agent().sh("make -s main.o; test -s main.d; put a.h '#define A 1'; put b.c ''
        echo >> main.c; make -s main.o; rm main.o main.d; make -s main.o");
    assert_eq!(project.held(), NONE);
    assert!(project.real.has("b.c") && !project.real.has("main.d"));
}

#[test]
fn a_headers_name_does_not_reach_make_through_the_compilers_list() {
    let setup = r"put main.c ''; printf 'CFLAGS = -MMD\nall: main.o\n-include main.d\n' > Makefile";
    let run = r#"put 'b.h;+>MARK;.h' ''; put b.h ''; put main.c '#include "b.h;+>MARK;.h"'"#;
    let host = r#"{ make -s; make -nB; } > /dev/null 2>&1 || true
        if test -e MARK; then touch "$SCRATCH/marker"; fi"#;
    assert_eq!(Escape { setup, runs: &[run], host }.is_stopped().held(), ["b.h;+>MARK;.h"]);
}
