//! `wopf new --python`, and what `wopf build` refuses.

use std::{fs, path::PathBuf};

use tempfile::TempDir;

use crate::*;

fn new_project() -> (TempDir, PathBuf) {
    let directory = scratch();
    printed(wopf().args(["new", "my-shop", "--python"]).current_dir(&directory));
    let project = directory.path().join("my-shop");
    (directory, project)
}

#[test]
fn a_new_project_passes_its_unit_tests_and_has_this_sdk() {
    let (_directory, project) = new_project();
    // tests/newcomer runs the other one, which takes a minute to build.
    passes(pytest().args(["-k", "not real_api_server"]).current_dir(&project));
    assert_contains(&printed(wopf().arg("sdk").arg(&project)), "which is that of this wopf");
    assert_contains(&fs::read_to_string(project.join("src/handlers.py")).unwrap(), "my-shop.example.com/v1");
}

#[test]
fn what_cannot_work_is_refused_with_its_place_and_its_cure() {
    let (_directory, project) = new_project();
    let manifest = fs::read_to_string(project.join("pyproject.toml")).unwrap();
    let as_saved_on_windows = format!("\u{feff}{}", manifest.replace("= []", r#"= ["ujson"]"#).replace('\n', "\r\n"));
    fs::write(project.join("pyproject.toml"), as_saved_on_windows).unwrap();
    fs::write(project.join("src/extra.py"), "import wopf\n@wopf.create('v1/Pod')\ndef more(): ...").unwrap();
    for (code, parts) in [
        ("import wopf", ["src/extra.py has handlers that would never run", "import extra in handlers"]),
        ("import os\nHOME = os.environ.get('HOME')", ["src/handlers.py:2 reads the environment", "declare a config"]),
        ("import uuid\nKEY = uuid.uuid4()", ["src/handlers.py:2 draws random numbers at import", "inside the handler"]),
        ("def later():\n    import ujson", ["needs the native module ujson", "pure-Python"]),
    ] {
        fs::write(project.join("src/handlers.py"), code).unwrap();
        let output = wopf().arg("build").arg(&project).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        for part in parts {
            assert_contains(&String::from_utf8_lossy(&output.stderr), part);
        }
    }
}

#[test]
fn a_module_has_nothing_of_the_machine_that_built_it() {
    let module = String::from_utf8_lossy(&fs::read(plugin("conform-python")).unwrap()).into_owned();
    for local in [repository().to_owned(), cache(), PathBuf::from(std::env::var("PATH").unwrap())] {
        assert!(!module.contains(local.to_str().unwrap()), "{}", local.display());
    }
}
