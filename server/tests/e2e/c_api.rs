//! The header, from C and from C++, on and off.

use crate::support::Lab;

#[test]
fn the_example_builds_both_ways_and_records_its_layers() {
    let lab = Lab::new();
    let (off, on) = (lab.build_convolution("OFF"), lab.build_convolution("ON"));
    assert!(!lab.tool("nm", &off).contains("tickscope"));
    assert_eq!(lab.trace(&format!("-- {on} 3")).succeeded().stdout, lab.tool(&off, "3"));
    let tree = lab.columns("report trace.json --tree --json", &["depth", "name", "count"]);
    let mut rows: Vec<_> = tree.split("; ").collect();
    rows.sort();
    assert_eq!(rows, ["0 classify 3", "1 conv1 3", "1 conv2 3", "1 dense 3", "1 pool 3"]);
    let memory = lab.columns(
        "report trace.json --memory --json --name conv1",
        &["allocated_bytes", "leaked_bytes"],
    );
    assert_eq!(memory, format!("{} 0", 3 * 8 * 68 * 68 * 4));

    let root = env!("CARGO_MANIFEST_DIR");
    let source = format!(
        "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror -I{root}/../sdk/c/include {root}/tests/programs/src/every_macro.c"
    );
    let core = format!(
        "-DTICKSCOPE_ENABLE -x none {}/c/release/libtickscope_c.a -lm",
        env!("CARGO_TARGET_TMPDIR")
    );
    let host = format!("-I{root}/../sdk/c/include {root}/tests/programs/src/ends_main_first.c");
    lab.tool("cc", &format!("{host} {core} -pthread -o host"));
    assert_eq!(lab.trace("-- ./host").succeeded().stdout, "buffered\n");

    for (compiler, language) in [("cc", "-std=c99"), ("c++", "-std=c++11 -Wold-style-cast -x c++")]
    {
        lab.tool(compiler, &format!("{language} {source} -o off"));
        assert_eq!(lab.tool(&lab.path("off").display().to_string(), ""), "0\n");
        lab.tool(compiler, &format!("{language} {source} {core} -o on"));
        assert_eq!(lab.trace("-- ./on").succeeded().stdout, "1\n");
        assert_eq!(
            lab.columns("report trace.tick --tree --json", &["name"]),
            "outer; scoped; coloured; scoped; coloured"
        );
        assert_eq!(
            lab.columns(
                "report trace.tick --memory --json",
                &["name", "allocated_bytes", "leaked_bytes"]
            ),
            "outer 72 24"
        );
        let names: Vec<_> =
            lab.events("trace.json", "i").iter().map(|event| event["name"].clone()).collect();
        assert_eq!(names, ["text \u{fffd}", "", "frame", "audio"]);
        assert_eq!(lab.read_json("trace.json")["tickscope"]["plots"]["level"]["unit"], "bytes");
        assert_eq!(lab.info("trace.tick")["thread_list"][0]["name"], "c-main");
    }
}
