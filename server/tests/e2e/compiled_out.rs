//! Without the feature, nothing is left.

use std::process::Command;

use crate::support::{Lab, Running, built};

#[test]
fn no_code_string_or_thread_remains_even_in_a_debug_build() {
    let program = built("program-off");
    let lab = Lab::new();
    let steps = "unevaluated basics names guards futures snapshot=none.tick flush=1 status=Threads";
    let done = Running::start(&mut lab.command(&program, steps)).wait().succeeded();
    assert_eq!((&*done.stdout, &*done.stderr, lab.files(".").len()), ("true\n1\n", "", 0));

    for text in ["SECRET", "jacobi", "TICKSCOPE_EXIT_WAIT", "lz4"] {
        let holds = |path: &str| {
            memchr::memmem::find(&std::fs::read(path).unwrap(), text.as_bytes()).is_some()
        };
        assert!(!holds(&program) && holds(&built("program")), "{text}");
    }
}

#[test]
fn no_run_time_dependency_remains() {
    let arguments =
        ["tree", "-p", "tickscope", "--edges", "normal,no-proc-macro", "--prefix", "none"];
    let tree =
        Running::start(Command::new(env!("CARGO")).args(arguments)).wait().succeeded().stdout;
    assert_eq!(tree.lines().count(), 1, "{tree}");
}
