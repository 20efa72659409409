//! Samples add up to the running time, and keep their names in builds as people ship them.

use serde_json::Value;

use crate::support::{Lab, cannot_sample};
use crate::waits::{cannot_see_wakes, record_as_a_user};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/src/sampled.c");

/// A folder with the program `sampled`, unless nothing can be sampled.
fn build(options: &str) -> Option<Lab> {
    let lab = (!cannot_sample()).then(Lab::new)?;
    lab.tool("cc", &format!("-O2 -g {options} {SOURCE} -o sampled -ldl"));
    Some(lab)
}

fn sample(lab: &Lab, command: &str) -> String {
    lab.collector(&format!("run --sample --force -o trace.tick -- {command}")).succeeded().stdout
}

/// Each function has about this share of the samples on its stack, in percent.
#[track_caller]
fn assert_shares(lab: &Lab, expected: &[(&str, f64)]) {
    let rows = lab.json("report trace.tick --samples --json");
    for &(name, share) in expected {
        let row = rows.as_array().unwrap().iter().find(|row| row["name"] == name);
        let found = row.map_or(0.0, |row| row["total_percent"].as_f64().unwrap());
        assert!((found - share).abs() <= 5.0, "{name} has {found}: {rows}");
    }
}

#[test]
fn time_in_the_kernel_counts_for_its_cause_or_at_least_has_its_row() {
    let Some(lab) = build("") else { return };
    if record_as_a_user(&lab, "sampled", "kernel").contains("the kernel's functions") {
        assert_shares(&lab, &[("(kernel)", 75.0), ("exported", 25.0)]);
    }
    if !cannot_see_wakes() {
        sample(&lab, "./sampled kernel");
        assert_shares(&lab, &[("in_kernel", 75.0), ("exported", 25.0)]);
        assert_eq!(
            lab.columns("report trace.tick --samples --own --json --top 1", &["name"]),
            "in_kernel"
        );
    }
}

#[test]
fn a_cut_stack_is_marked_unless_frame_pointers_extend_it() {
    for (options, cut) in [("-fomit-frame-pointer", 100.0), ("-fno-omit-frame-pointer", 0.0)] {
        let Some(lab) = build(options) else { return };
        sample(&lab, "./sampled large-frame");
        assert_shares(
            &lab,
            &[("with_large_frame", 100.0), ("(cut stack)", cut), ("main", 100.0 - cut)],
        );
    }
}

#[test]
fn names_survive_a_patch_split_dwarf_and_a_deleted_library() {
    let whole = [("main", 100.0), ("exported", 100.0), ("hidden", 50.0), ("churn", 100.0)];
    for (options, command) in [("", "patch"), ("-gsplit-dwarf", ""), ("", "unlinked gone.so")] {
        let Some(lab) = build(options) else { return };
        lab.tool("cc", &format!("-O2 -g -shared -fPIC {SOURCE} -o gone.so"));
        sample(&lab, &format!("./sampled {command}"));
        assert_shares(&lab, &whole);
    }
}

#[test]
fn names_come_from_mini_debug_information_and_from_a_debug_file_that_comes_later() {
    let Some(lab) = build("") else { return };
    lab.tool("objcopy", "--only-keep-debug sampled sampled.debug");
    lab.tool("objcopy", "-S --keep-symbol=hidden sampled.debug mini");
    lab.tool("xz", "mini");
    lab.tool("objcopy", "-S --add-section .gnu_debugdata=mini.xz sampled with-mini");
    sample(&lab, "./with-mini");
    assert_shares(&lab, &[("hidden", 50.0)]);

    lab.tool("objcopy", "-S --add-gnu-debuglink=sampled.debug sampled bare");
    lab.tool("mv", "sampled.debug away");
    sample(&lab, "./bare");
    assert_shares(&lab, &[("hidden", 0.0)]);
    lab.tool("mv", "away sampled.debug");
    assert_shares(&lab, &[("hidden", 50.0), ("churn", 100.0)]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_that_is_made_at_run_time_is_named_by_its_perf_map() {
    let Some(lab) = build("") else { return };
    std::fs::remove_file(sample(&lab, "./sampled run-time").trim()).unwrap();
    assert_shares(&lab, &[("made at run time", 100.0)]);
}

#[test]
fn the_tree_the_callers_the_lines_and_the_difference() {
    let Some(lab) = build("") else { return };
    sample(&lab, "./sampled large-frame");
    lab.tool("mv", "trace.tick before.tick");
    sample(&lab, "./sampled");
    let ask = |options: &str, keys: &[&str]| {
        lab.columns(&format!("report trace.tick --samples --own --json {options}"), keys)
    };
    assert_eq!(ask("--tree --top 2", &["depth", "name"]), "0 main; 1 exported");
    assert_eq!(ask("--callers hidden", &["depth", "name"]), "0 hidden; 1 exported; 2 main");
    let line = include_str!("../programs/src/sampled.c")
        .lines()
        .position(|it| it.contains("the hot line"))
        .unwrap()
        + 1;
    assert_eq!(ask("--lines --top 1", &["name", "file", "line"]), format!("churn {SOURCE} {line}"));

    let changes = lab.json("diff before.tick trace.tick --samples --own --json");
    let change =
        |name: &str| changes.as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
    let is_real = |row: &Value| row["is_beyond_noise"] == true;
    assert!(is_real(change("churn")) && !is_real(change("hidden")), "{changes}");
    assert!((110.0..190.0).contains(&changes[0]["self_change"].as_f64().unwrap()), "{changes}");
}

#[test]
fn inlined_rust_functions_and_closures_have_rows_of_their_own() {
    if cannot_sample() {
        return;
    }
    let lab = Lab::new();
    lab.write(
        "two.rs",
        "use std::hint::black_box;
        #[inline(always)] fn first() { (1..40_000_000u64).for_each(|it| _ = black_box(u64::MAX / it / it)) }
        #[inline(always)] fn second() { (7..40_000_000u64).for_each(|it| _ = black_box(u64::MAX % it / 3)) }
        fn main() { first(); second() }",
    );
    lab.tool("rustc", "-O -Cdebuginfo=line-tables-only two.rs");
    sample(&lab, "./two");
    let names =
        lab.columns("report trace.tick --samples --own --json --sort name", &["name"]) + ";";
    for name in ["two::first;", "two::second;", "two::{closure#0}:2", "two::{closure#0}:3"] {
        assert!(names.contains(name), "{names}");
    }
}
