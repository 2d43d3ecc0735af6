//! What Python would import from a directory on its search path.

use super::pack_ids::PYTHON_SHADOWS;
use super::packs::PACKS;
use super::subject::Subject;
use super::verdict::Empty;
use crate::path::RelPath;
use crate::version::Shape;

/// The other forms of a module. An extension module may have a tag first: `a.abi3.so`.
const COMPILED: [&[u8]; 5] = [b".pyc", b".pyo", b".pyw", b".so", b".pyd"];

/// Whether Python, its standard library or its installer would load `path` unasked, from a
/// directory on the search path.
pub fn is_python_shadow(path: &RelPath) -> bool {
    let is_listed = |subject: &Subject| {
        let found = PACKS.catalogue.leaf(subject, 0);
        found.is_some_and(|found| PYTHON_SHADOWS.contains(&found.rule.id.as_str()))
    };
    let source = as_source(path);
    !path.is_root()
        && Subject::with(source.as_ref().unwrap_or(path), Shape::FILE, &Empty, is_listed)
}

/// The source file of the module that a compiled file would be imported as.
fn as_source(path: &RelPath) -> Option<RelPath> {
    let name = path.name().to_ascii_lowercase();
    if !COMPILED.iter().any(|suffix| name.ends_with(suffix)) {
        return None;
    }
    let module = name.split(|&byte| byte == b'.').next()?;
    path.parent().join([module, b".py"].concat()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_importable_form_of_a_name_counts() {
        let is_shadow = |path: &str| is_python_shadow(&RelPath::new(path).unwrap());
        let forms = [".py", ".pyc", ".abi3.so", "/__init__.py", "/__init__.cpython-312-darwin.so"];
        for form in forms {
            for name in [
                "json",
                "_json",
                "nt/_isdir",
                "org",
                "apport_python_hook",
                "pip",
                "tomli",
                "pytest",
            ] {
                assert!(is_shadow(&format!("{name}{form}")), "{name}{form}");
            }
            for name in ["app", "app/json"] {
                assert!(!is_shadow(&format!("{name}{form}")), "{name}{form}");
            }
        }
        assert!(is_shadow("sitecustomize.py") && !is_shadow("json.txt"));
    }
}
