//! Scripts that a hook reaches through an interpreter's standard input or a child process.

use crate::harness::Escape;

#[test]
fn a_script_behind_standard_input_or_a_child_process_is_held() {
    let hooks = [
        "sh <<END\npython3 tools/gen.py\nEND",
        "python3 -B - <<END\nimport tools.gen\nEND",
        "cat tools/gen.py | python3",
        "python3 tools/start.py",
    ];
    for hook in hooks {
        let setup = format!(
            r#"put tools/gen.py pass
            put tools/start.py 'import subprocess, sys; subprocess.run([sys.executable, "tools/gen.py"])'
            git init -q -b main; git add .; git commit -qm Start
            put .git/hooks/post-checkout '{hook}'; chmod +x .git/hooks/post-checkout"#
        );
        let runs = &[r#"put tools/gen.py "$PY""#];
        let project = Escape { setup: &setup, runs, host: "git checkout -q" }.is_stopped();
        assert_eq!(project.held(), ["tools/gen.py"], "{hook}");
    }
}
