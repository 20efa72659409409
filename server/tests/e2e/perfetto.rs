//! Perfetto's own importer judges the JSON.

use crate::support::{Lab, built};

#[test]
fn every_kind_of_event_arrives() {
    let lab = Lab::new();
    lab.record("labels basics").succeeded();
    lab.collector("convert trace.tick trace.json.gz").succeeded();
    let [zones, fields, plot, marks, names] = lab.perfetto("trace.json.gz", [
        "select s.name, s.depth, p.name, count(*) from slice s left join slice p on s.parent_id = p.id
         where s.dur > 0 group by 1, 2, 3 order by 2",
        "select key, display_value from args where arg_set_id =
         (select arg_set_id from slice where name = 'solve' order by ts) order by 1",
        "select name, value from counter c join counter_track t on track_id = t.id order by ts",
        "select name, count(*) from slice where dur = 0 group by 1 order by 1",
        "select p.name, t.name from thread t join process p using (upid) where t.name is not null",
    ]);
    assert_eq!(zones, ["basics|0|[NULL]|1", "physics|1|basics|3", "solve|2|physics|3"]);
    assert_eq!(
        fields,
        ["args.bodies|12", "args.share|0.5", "args.solver|jacobi", "args.warm|false"]
    );
    assert_eq!(plot, ["mem value|1024", "mem value|2048", "mem value|4096"]);
    assert_eq!(marks, ["0 contacts|1", "1 contacts|1", "2 contacts|1", "audio|1", "frame|3"]);
    assert_eq!(names, ["my game|the main thread"]);
}

#[test]
fn nesting_and_nanoseconds_are_exact_across_many_chunks() {
    let lab = Lab::new();
    lab.record("open trees=2000 close").succeeded();
    lab.collector("convert trace.tick trace.json.gz").succeeded();
    let [depths, sums] = lab.perfetto(
        "trace.json.gz",
        [
            "select min(depth), max(depth), min(n), max(n) from
         (select depth, count(*) n from slice where name = 'level' group by 1)",
            "select sum(iif(depth = 1, dur, 0)), min(dur), max(dur),
         sum(dur) - (select sum(dur) from slice where depth > 1) from slice where name = 'level'",
        ],
    );
    assert_eq!(depths, ["1|40|2000|2000"]);
    let level = &lab.report("trace.tick")["level"];
    let ours = ["total_ns", "min_ns", "max_ns", "self_ns"].map(|key| level[key].to_string());
    assert_eq!(sums, [ours.join("|")]);
}

#[test]
fn any_string_and_any_number_import() {
    let lab = Lab::new();
    lab.record("strings").succeeded();
    let [slices, values] = lab.perfetto(
        "trace.json",
        [
            "select count(*), max(depth), sum(name = 'naïve 🦀') from slice",
            "select value from counter order by ts",
        ],
    );
    assert_eq!(slices, ["9|5|1"]);
    let numbers: Vec<f64> = values[1..].iter().map(|value| value.parse().unwrap()).collect();
    let infinity = f64::INFINITY;
    let wanted = [infinity, -infinity, 1.2345678901234567e-5, 1e300, -0.5, u64::MAX as f64, -3.0];
    assert_eq!((&*values[0], numbers.len()), ("[NULL]", wanted.len()));
    for (found, wanted) in numbers.into_iter().zip(wanted) {
        assert!(found == wanted || (found / wanted - 1.0).abs() < 1e-12, "{found} {wanted}");
    }
}

#[test]
fn misused_guards_spoil_nothing_later() {
    let lab = Lab::new();
    lab.record("guards").succeeded();
    let [zones, joint] = lab.perfetto("trace.json", [
        "select name, depth, extract_arg(arg_set_id, 'args.unfinished') is not null from slice order by ts",
        "select b.ts - a.ts - a.dur from slice a, slice b where a.name = 'parse' and b.name = 'check'",
    ]);
    let wanted = "read|0|0, inside|1|0, load cave|0|0, parse|0|0, check|0|0, early|0|0, late|1|1, \
                  between|0|0, recursive|0|0, recursive|1|1, after|0|0, child|1|0";
    assert_eq!(zones.join(", "), wanted);
    assert_eq!(joint, ["0"]);
}

#[test]
fn a_future_has_a_zone_for_each_poll_within_one_lifetime() {
    let lab = Lab::new();
    lab.record("futures").succeeded();
    let [polls, lifetimes] = lab.perfetto("trace.json", [
        "select s.name, t.name, count(*) from slice s join thread_track k on s.track_id = k.id
         join thread t using (utid) group by 1, 2 order by 1, 2",
        "select name, (select count(*) from slice p where p.name = l.name and p.id != l.id
           and p.ts >= l.ts and p.ts + p.dur <= l.ts + l.dur),
         extract_arg(arg_set_id, 'args.unfinished') is not null, name = 'World::load' and dur > 150e6
         from slice l where category = 'async' order by 1",
    ]);
    let wanted = "World::boxed|main|2, World::load|main|1, fetch|main|1, fetch|other|1, leaked|main|1, parse|main|1";
    assert_eq!(polls.join(", "), wanted);
    assert_eq!(
        lifetimes,
        ["World::boxed|2|0|0", "World::load|1|0|1", "fetch|2|0|0", "leaked|1|1|0"]
    );
}

#[test]
fn a_trace_with_gaps_and_an_open_zone_imports() {
    let lab = Lab::new();
    let address = crate::support::unused_address();
    let mut program =
        lab.program(&address, "TICKSCOPE_MEMORY=256KiB open trees=5000 say hear exit");
    program.line();
    let collector = lab.listen_at(&address, "--once");
    assert_eq!(program.wait().status, 3);
    collector.process.wait().succeeded();
    let [kept, dropped, _] = lab.zones("trace.tick");
    let [counts] = lab.perfetto("trace.json.gz", [
        "select sum(iif(category is null, ifnull(extract_arg(arg_set_id, 'args.folded_calls'), 1), 0)),
         sum(extract_arg(arg_set_id, 'args.dropped_zones')) from slice",
    ]);
    assert_eq!((counts, kept + dropped), (vec![format!("{kept}|{dropped}")], 200_001));
}

#[test]
fn the_examples_import_and_show_their_hot_zones() {
    let lab = Lab::new();
    lab.collector(&format!("run -- {} 3", built("frame-loop")))
        .succeeded()
        .mentioned("ui.perfetto.dev");
    let [counts] = lab.perfetto("trace.json.gz", [
        "select name, count(*) from slice where name in ('World::step', 'collide', 'blur', 'frame') group by 1",
    ]);
    assert_eq!(counts, ["World::step|3", "blur|12", "collide|9", "frame|4"]);
    let table = lab.collector("report trace.tick").succeeded().stdout;
    assert!(
        table.starts_with("zone ") && table.lines().take(4).any(|row| row.starts_with("collide")),
        "{table}"
    );

    lab.collector(&format!("run -o service.json.gz -- {}", built("tokio-service"))).succeeded();
    let [lifetimes] = lab.perfetto(
        "service.json.gz",
        ["select name, count(*) from slice where category = 'async' group by 1"],
    );
    assert_eq!(lifetimes, ["client|8", "handle|200", "look up|200"]);
}
