//! Apps build and pass their tests beside an ignored `.env` that they are not granted.

use std::path::Path;

use crate::harness::pinned::program;
use crate::harness::{NONE, Project};

const VITE_APP: &str = r#"put .gitignore '.env*
dist
node_modules'
put package.json '{"type": "module"}'
put index.html '<script type="module" src="/src/main.js"></script>'
put src/main.js 'export const key = import.meta.env.VITE_KEY ?? "no-key"; console.log(key)'
put src/main.test.js 'import { key } from "./main.js"; test("key", () => expect(key).toBe("no-key"))'"#;

const PYTHON_APP: &str = r#"put .gitignore .env
put settings.py 'from pydantic_settings import BaseSettings, SettingsConfigDict
class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_file=".env")
    api_key: str = "no-key"'
put test_settings.py 'import unittest, dotenv, settings
class Defaults(unittest.TestCase):
    def test_pydantic(self):
        self.assertEqual(settings.Settings().api_key, "no-key")
    def test_dotenv(self):
        self.assertEqual(dotenv.dotenv_values(dotenv.find_dotenv(raise_error_if_not_found=True)), {})'"#;

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn a_vite_app_builds_and_tests_without_the_values() {
    let project = Project::in_git(VITE_APP);
    project.real.sh("put .env VITE_KEY=marker; put .env.local VITE_OTHER=marker");
    let vitest = program("vitest");
    let vite = Path::new(&vitest).with_file_name("vite");
    let build = format!("{} build >&2; cat dist/assets/*.js", vite.display());
    let built =
        project.real.sh(&format!("holdfs run -- sh -ec '{build}; {vitest} run --globals >&2'"));
    assert!(built.contains("no-key") && !built.contains("marker"), "{built}");
    assert!(
        project.real.sh(&format!("holdfs run --read .env -- sh -ec '{build}'")).contains("marker")
    );
    assert_eq!(project.real.read(".env"), "VITE_KEY=marker");
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn pydantic_settings_and_python_dotenv_find_no_values_and_no_fault() {
    let project = Project::in_git(PYTHON_APP);
    project.real.sh("put .env API_KEY=marker");
    let python = crate::harness::pinned::python_with("dotenv");
    let tests = format!("env {python} -m unittest");
    let passed = project.real.exits(0, &format!("holdfs run -- {tests}"));
    assert!(!passed.says("Ran 2 tests").stderr.contains("could not parse"), "{passed}");
    project.real.exits(1, &format!("holdfs run --read .env -- {tests}")).says("failures=2");
    assert_eq!(project.held(), NONE);
}
