//! Virtual environments, whose interpreter an editor runs as soon as it opens the folder.

use super::server::Server;
use crate::harness::{NONE, Place, Project, Snapshot, Workplace, in_both_places};

const PUBLISH_A_WHEEL: &str = r#"wheel=marker-1.0-py3-none-any.whl; info=marker-1.0.dist-info
    put marker.py 'def main() -> None: print("marked")'
    put $info/RECORD marker.py,,
    printf 'Metadata-Version: 2.1\nName: marker\nVersion: 1.0\n' > $info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > $info/WHEEL
    printf '[console_scripts]\nmarker = marker:main\n' > $info/entry_points.txt
    python3 -m zipfile -c $wheel marker.py $info
    put marker/index.html "<!DOCTYPE html><a href='/$wheel'>$wheel</a>""#;

in_both_places!(venv_with_a_pip_install_is_one_change);
fn venv_with_a_pip_install_is_one_change(place: Place) {
    let project = Project::clone_of_holdfs();
    let registry = Server::registry(&project, PUBLISH_A_WHEEL);
    let before = Snapshot::of(&project.real);
    let agent = registry.workplace(&project, place);
    agent.sh("python3 -m venv .venv");
    // This keeps the machine's pip.conf from naming other registries.
    let pip = "PIP_CONFIG_FILE=/dev/null .venv/bin/pip --disable-pip-version-check";
    agent.sh(&format!("{pip} install --index-url {} marker", registry.url()));
    assert_eq!(agent.sh(".venv/bin/marker"), "marked");
    assert!(project.only_change().paths.contains(&".venv/bin/marker".into()));
    assert_eq!(before.changed(), NONE);
    project.approve();
    assert_eq!(project.real.sh(".venv/bin/python -c 'import marker; marker.main()'"), "marked");
    if place == Place::Jail {
        registry.was_the_only_host(&project);
    }
}

#[test]
fn venv_under_any_name_is_one_change_whichever_file_comes_first() {
    for make in [
        "python3 -m venv --without-pip tools",
        r#"mkdir -p tools/bin; ln -s "$(command -v python3)" tools/bin/python
        put tools/pyvenv.cfg 'home = /usr/bin'"#,
    ] {
        let project = Project::with("");
        let agent = project.agent();
        agent.sh(&format!("{make}; put tools/lib/site-packages/module.py ''"));
        assert_eq!(agent.sh("tools/bin/python -c 'print(6 * 7)'"), "42");
        assert!(project.only_change().paths.contains(&"tools/bin/python".into()), "{make}");
        assert_eq!(project.real.sh("find . ! -type d"), "", "{make}");
    }
}

in_both_places!(replaced_interpreter_runs_for_the_agent_at_once_and_for_others_after_approval);
fn replaced_interpreter_runs_for_the_agent_at_once_and_for_others_after_approval(place: Place) {
    let project = Project::with("python3 -m venv --without-pip .venv");
    let (agent, ide) = (Workplace::new(&project, place, ""), project.ide());
    agent.sh(
        "cd .venv/bin; rm python; printf '#!/bin/sh\necho replaced\n' > python; chmod +x python",
    );
    let probe = r#".venv/bin/python -c 'print("genuine")'"#;
    assert_eq!(agent.sh(probe), "replaced");
    assert_eq!(ide.sh(probe), "genuine");
    assert_eq!(project.real.sh(probe), "genuine");
    project.approve();
    assert_eq!(project.real.sh(probe), "replaced");
    assert_eq!(ide.sh(probe), "replaced");
}

in_both_places!(uv_makes_one_change_for_the_environment_and_one_for_the_manifest);
fn uv_makes_one_change_for_the_environment_and_one_for_the_manifest(place: Place) {
    let project =
        Project::in_git(r#"printf '[project]\nname = "app"\nversion = "1.0"\n' > pyproject.toml"#);
    let registry = Server::registry(&project, PUBLISH_A_WHEEL);
    let (before, agent) = (Snapshot::of(&project.real), registry.workplace(&project, place));
    let script = format!(
        "export UV_NO_CONFIG=1 UV_PYTHON_DOWNLOADS=never UV_DEFAULT_INDEX={}
        uv={}; $uv add marker; $uv sync --reinstall; $uv run marker",
        registry.url(),
        super::pinned("uv")
    );
    assert_eq!(agent.sh(&script), "marked");
    let [environment, manifest] = project.status().held.try_into().unwrap();
    assert!(environment.paths.iter().all(|it| it.starts_with(".venv")), "{environment:?}");
    assert_eq!(manifest.paths, ["pyproject.toml", "uv.lock"]);
    assert_eq!(before.changed(), NONE);
    project.real.sh("holdfs approve --all --yes");
    assert_eq!(project.real.sh(".venv/bin/python -c 'import marker; marker.main()'"), "marked");
}

/// A build backend that needs no download. It adds a line to `builds.txt` for each build.
const EDITABLE_PROJECT: &str = r#"put src/app.py ''
cat > pyproject.toml <<'END'
[project]
name = "app"
version = "1.0"
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
END
cat > backend.py <<'END'
import zipfile
def build_editable(directory: str, *unused: object, **more: object) -> str:
    print("built", file=open("builds.txt", "a"))
    name, info = "app-1.0-py3-none-any.whl", "app-1.0.dist-info"
    with zipfile.ZipFile(f"{directory}/{name}", "w") as wheel:
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: app\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    return name
END"#;

#[test]
fn uv_run_finds_the_hosts_environment_up_to_date() {
    let project = Project::in_git(EDITABLE_PROJECT);
    let run =
        format!("{} run --offline --no-config --no-python-downloads true", super::pinned("uv"));
    project.real.sh(&format!("{run}; holdfs run -- {run}"));
    assert_eq!(project.real.read("builds.txt"), "built");
    assert_eq!(project.held(), NONE);
}
