//! `TICKSCOPE_ALLOC_STACKS`.

use serde_json::Value;

use crate::support::{Lab, Running, built};

/// The bytes that one function of `leaky` allocated, and leaked.
fn bytes(lab: &Lab, file: &str, function: &str) -> [f64; 2] {
    let rows =
        lab.json(&format!("report {file} --memory --stacks --json --name ^leaky::{function}$"));
    let sum =
        |key| rows.as_array().unwrap().iter().map(|row: &Value| row[key].as_f64().unwrap()).sum();
    ["allocated_bytes", "leaked_bytes"].map(sum)
}

#[track_caller]
fn assert_near(found: [f64; 2], expected: [f64; 2]) {
    let is_near = |side: usize| (found[side] - expected[side]).abs() <= 0.15 * expected[side];
    assert!(is_near(0) && is_near(1), "{found:?} is not near {expected:?}");
}

#[test]
fn leaks_of_any_size_are_estimated_and_named_on_any_machine() {
    let lab = Lab::with_program(&built("leaky"), "leaky");
    lab.trace("TICKSCOPE_ON_FULL=wait TICKSCOPE_ALLOC_STACKS=4KiB -- ./leaky mixed").succeeded();
    std::fs::remove_file(lab.path("leaky")).unwrap();
    lab.collector("filter trace.tick -o filtered.tick").succeeded();
    for file in ["trace.tick", "trace.json", "filtered.tick"] {
        assert_near(bytes(&lab, file, "leak_small"), [8e6, 8e6]);
        assert_near(bytes(&lab, file, "leak_large"), [4e6, 4e6]);
        assert_near(bytes(&lab, file, "churn"), [33e6, 0.0]);
    }
    let stack = lab.json("report trace.tick --memory --stacks --json")[0]["stack"].to_string();
    assert!(
        stack.contains(r#""leaky::mixed","leaky::leak_small""#) && !stack.contains("tickscope"),
        "{stack}"
    );
    let table = lab.collector("report trace.tick --memory --stacks --top 1").succeeded().stdout;
    assert!(table.contains("leaky::mixed > leaky::leak_small\n"), "{table}");

    let done = lab.collector("convert trace.tick leaks.folded --memory leaked");
    let folded = std::fs::read_to_string(lab.path("leaks.folded")).unwrap();
    done.said(0, &format!("): {} call stacks", folded.lines().count()));
    assert!(
        folded.contains(";leaky::mixed;leaky::leak_large;") && !folded.contains("churn"),
        "{folded}"
    );
}

#[test]
fn allocations_before_the_start_have_stacks_and_another_build_gives_no_names() {
    let lab = Lab::with_program(&built("leaky"), "leaky");
    let path = lab.path("leaky").display().to_string();
    Running::start(
        &mut lab.command(&path, "TICKSCOPE_FILE=t.tick TICKSCOPE_ALLOC_STACKS=4KiB early"),
    )
    .wait()
    .succeeded();
    assert_eq!(bytes(&lab, "t.tick", "leak_large"), [4e6, 4e6]);

    lab.replace_program("leaky", &built("program"));
    let done = lab.collector("report t.tick --memory --stacks --json");
    done.said(0, "that build of it is not on this machine");
    assert!(done.stdout.contains("leaky+0x"));
}

#[test]
fn a_stack_for_every_allocation_hangs_no_fork_panic_or_loader() {
    let lab = Lab::new();
    let command = format!("run -o t.tick -- {} forking", built("leaky"));
    lab.collector(&format!("TICKSCOPE_ALLOC_STACKS=1B {command}")).succeeded();
    assert_eq!(lab.counts("t.tick"), "child:10 forking:1");
}

#[test]
fn without_the_variable_or_with_a_wrong_one_there_are_none() {
    let lab = Lab::new();
    lab.trace(&format!("TICKSCOPE_ALLOC_STACKS=often -- {} early", built("leaky")))
        .mentioned("expected a size");
    lab.collector("report trace.tick --memory --stacks").said(0, "TICKSCOPE_ALLOC_STACKS=512KiB");
}
