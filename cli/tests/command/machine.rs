//! `doctor`, `cache` and `completions`.

use crate::{Folder, Outcome};

#[test]
fn the_doctor_says_how_to_mend_what_is_missing() {
    let folder = Folder::new();
    let doctor = |settings: [(&str, &str); 2]| Outcome::of(folder.command("doctor").envs(settings)).quiet();
    let sick = doctor([("PLANFUSE_NVRTC", "absent"), ("PLANFUSE_CACHE_DIR", "data/t.parquet/kernels")]);
    for part in [
        "missing  driver",
        "missing  NVRTC",
        "$ python3 -m pip install",
        "missing  cache",
        "$ export PLANFUSE_CACHE_DIR",
    ] {
        assert!(sick.contains(part), "{sick}");
    }
    let sound = doctor([("PLANFUSE_CACHE_MIB", "7"), ("PLANFUSE_CACHE_DIR", "kernels")]);
    assert!(sound.contains("ok       cache     kernels: 0 kernels, 0.0 of 7 MiB"), "{sound}");
}

#[test]
fn the_cache_is_listed_and_cleared() {
    let folder = Folder::new();
    let cache = |words: &str| Outcome::of(folder.command(words).env("PLANFUSE_CACHE_DIR", "kernels")).quiet();
    assert!(cache("cache").starts_with("0 kernels"));
    let name = format!("t_to_groups_kernel-{:024x}", 7);
    for file in [format!("{name}.cu"), format!("{name}.cubin"), "notes.cu".into()] {
        folder.write(&format!("kernels/{file}"), [0; 1024]);
    }
    assert!(cache("cache list").starts_with(&format!("     2 KiB  used   0 min   ago  {name}\n1 kernels")));
    assert!(cache("cache clear").starts_with("removed 1 kernels"));
    assert!(cache("cache list").starts_with("0 kernels") && folder.path("kernels/notes.cu").exists());
}

#[test]
fn a_query_that_comes_again_is_compiled_and_kept() {
    let folder = Folder::new();
    let call = || {
        let mut command = folder.command("run --data data --format csv -c");
        let printed =
            Outcome::of(command.arg("SELECT sum(id) AS s FROM t").env("PLANFUSE_CACHE_DIR", "kernels")).quiet();
        assert_eq!(printed, "s\n6\n");
        let files = std::fs::read_dir(folder.path("kernels")).unwrap().map(|entry| entry.unwrap().path());
        // Files count as an earlier process's only once the clock has moved on.
        std::thread::sleep(std::time::Duration::from_millis(30));
        files.filter(|path| path.extension().is_some_and(|it| it == "o")).count()
    };
    call();
    assert_eq!([call(), call()], [2, 2]);
    let mut command = folder.command("explain --analyze --data data -c");
    let report = Outcome::of(command.arg("SELECT sum(id) AS s FROM t").env("PLANFUSE_CACHE_DIR", "kernels")).quiet();
    assert_eq!(report.matches("hit on disk").count(), 2, "{report}");
    assert!(!report.contains("interpreted"), "{report}");
}

#[test]
fn completions_know_the_commands_and_options() {
    let folder = Folder::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = folder.call(&format!("completions {shell}")).quiet();
        assert!(["doctor", "analyze", "arch"].iter().all(|word| script.contains(word)), "{script}");
    }
    folder.call("completions sh").fails(2, &["bash"]);
}
