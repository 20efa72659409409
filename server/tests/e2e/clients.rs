//! The collector trusts nobody.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use rustix::process::Signal;
use tickscope_wire::extra::{Entry, Value};
use tickscope_wire::meta::{self, Definition, Program, Reply, Site};
use tickscope_wire::{Batch, ChunkKind, Event, Header, Kind, preamble};

use crate::support::Lab;
use crate::support::raw_client::RawClient;

#[test]
fn beyond_loopback_it_needs_a_token_or_a_waiver() {
    let lab = Lab::new();
    // The output cannot be written, so it stops after the check and before it listens.
    let arguments = "--listen 0.0.0.0:0 -o missing/t.tick";
    lab.collector(arguments).said(1, "set TICKSCOPE_TOKEN");
    lab.collector(&format!("{arguments} --no-token")).said(1, "cannot write");
    lab.collector(&format!("{arguments} TICKSCOPE_TOKEN=secret")).said(1, "cannot write");
}

#[test]
fn only_the_right_token_gets_in_and_it_is_never_stored() {
    let lab = Lab::new();
    let collector = lab.listen("--once --compression none -o trace.tick TICKSCOPE_TOKEN=sesame");
    lab.program(&collector.address, "zones=1").wait().said(0, "needs TICKSCOPE_TOKEN");
    lab.program(&collector.address, "TICKSCOPE_TOKEN=sesamy zones=2")
        .wait()
        .said(0, "wrong TICKSCOPE_TOKEN");
    lab.program(&collector.address, "TICKSCOPE_TOKEN=sesame zones=4").wait().succeeded();
    collector.process.wait().succeeded().mentioned("wrong TICKSCOPE_TOKEN");
    assert_eq!(lab.counts("trace.tick"), "work:4");
    assert_eq!(
        memchr::memmem::find(&std::fs::read(lab.path("trace.tick")).unwrap(), b"sesame"),
        None
    );
}

#[test]
fn both_sides_name_both_versions() {
    let lab = Lab::new();
    let collector = lab.listen("");
    let mut client = RawClient::connect(&collector.address);
    client.send(b"TICKSCOP\x07\0\0\0");
    assert_eq!(
        client.refusal(),
        "it speaks version 7 of the protocol, and this collector version 2"
    );

    let newer = TcpListener::bind("127.0.0.1:0").unwrap();
    let program = lab.program(&newer.local_addr().unwrap().to_string(), "zones=1");
    std::thread::spawn(move || {
        for mut socket in newer.incoming().flatten().take(100) {
            socket.write_all(b"TICKSCOP\x07\0\0\0").unwrap();
            let _ = socket.read_to_end(&mut Vec::new());
        }
    });
    program.wait().said(0, "it speaks version 7 of the protocol, and this program version 2");
}

#[test]
fn a_newer_program_loses_only_what_the_collector_does_not_know() {
    let lab = Lab::new();
    let collector = lab.listen("--once -o trace.json");
    let mut client = RawClient::connect(&collector.address);
    let welcome =
        client.say_hello(meta::REVISION + 1, Program { name: "next".into(), ..Program::default() });
    assert_eq!(welcome, Reply::Welcome { definitions: 0, events: 0, revision: meta::REVISION });
    client.send(&client.header(ChunkKind(20), 0).seal_plain(b"a new kind of chunk"));
    let site =
        meta::encode_items([Definition::Site(1, Site { name: "known".into(), ..Site::default() })]);
    client.send(
        &client.header(ChunkKind::DEFINITIONS, 0).seal_plain(&[b"\x02\x63?", &site[..]].concat()),
    );

    let (mut batch, event) = (Batch::default(), Event { site: 1, thread: 1, ..Event::default() });
    let field = Entry::Field("n", Value::Unsigned(3)).to_vec();
    batch.push(Event { duration: 10, ..event }, &[&b"\x10\xff12345678"[..], &field].concat());
    batch.push(Event { kind: Kind::Unknown(30), start: 5, value: 7, ..event }, &[]);
    batch.push(Event { kind: Kind::Ending, start: 20, value: 99 << 32, ..Event::default() }, &[]);
    client.send_events(0, &batch);
    client.say_goodbye();
    collector.process.wait().succeeded().mentioned("next is newer than this collector");
    let events = lab.columns("dump trace.tick --json", &["kind", "name"]);
    assert_eq!(events, "zone known; other known");
    lab.collector("convert trace.tick trace.pftrace").succeeded();
    for export in ["trace.json", "trace.pftrace"] {
        assert_eq!(lab.columns(&format!("dump {export} --json"), &["kind", "name"]), events);
    }
    assert_eq!(lab.events("trace.json", "X")[0]["args"].to_string(), r#"{"n":3}"#);
    assert!(
        lab.collector("info trace.tick").stdout.contains("a cause that this version does not know")
    );
}

#[test]
fn a_program_skips_the_replies_that_it_does_not_know() {
    let lab = Lab::new();
    let collector = lab.listen("--once -o trace.tick");
    let (newer, real) = (TcpListener::bind("127.0.0.1:0").unwrap(), collector.address.clone());
    let program = lab.program(&newer.local_addr().unwrap().to_string(), "zones=5 flush=60000");
    let (mut front, mut back) = (newer.accept().unwrap().0, TcpStream::connect(real).unwrap());
    let news =
        [ChunkKind::REPLY, ChunkKind(20)].map(|kind| Header::new(kind, 0).seal_plain(b"\x63new"));
    front.write_all(&[&preamble::bytes()[..], &news.concat()].concat()).unwrap();
    let (mut from_program, mut to_collector) =
        (front.try_clone().unwrap(), back.try_clone().unwrap());
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut from_program, &mut to_collector);
        to_collector.shutdown(Shutdown::Write)
    });
    back.read_exact(&mut [0; preamble::LEN]).unwrap();
    let _ = std::io::copy(&mut back, &mut front);
    assert_eq!(program.wait().succeeded().stdout, "true\n");
    collector.process.wait().succeeded();
    assert_eq!(lab.counts("trace.tick"), "work:5");
}

#[test]
fn bad_and_silent_clients_are_told_why_and_disturb_nobody() {
    let lab = Lab::new();
    let collector = lab.listen("--once -o trace.tick");
    let address = &collector.address;
    let mut program = lab.program(address, "zones=1000 flush=60000 hear zones=1000");
    program.line();

    let mut silent: Vec<_> = (0..513).map(|_| RawClient::connect(address)).collect();
    let (first, last) = (silent.remove(0).refusal(), silent.pop().unwrap());
    assert!(first.contains("handshake"), "{first}");

    let mut web = RawClient::connect(address);
    web.send(b"GET / HTTP/1.1\r\n\r\n");
    assert_eq!(web.refusal(), "not tickscope data");

    let mut wordy = RawClient::connect(address);
    wordy.send(&preamble::bytes());
    wordy.send(&Header { stored_len: 9000, ..wordy.header(ChunkKind::HELLO, 0) }.to_bytes());
    assert_eq!(wordy.refusal(), "9000 bytes in a chunk is past the limit of 8192");

    let refusal = |spoil: &dyn Fn(Header) -> Vec<u8>| {
        let mut client = RawClient::greeted(address, Program::default());
        client.send(&spoil(client.header(ChunkKind::EVENTS, 0)));
        client.refusal()
    };
    let huge = refusal(&|header| Header { stored_len: u32::MAX, ..header }.to_bytes().into());
    assert_eq!(huge, "4294967295 bytes in a chunk is past the limit of 8388608");
    assert_eq!(
        refusal(&|header| Header { checksum: 1, ..header }.to_bytes().into()),
        "wrong checksum"
    );
    assert_eq!(
        refusal(&|header| Header { stream: 1, ..header }.seal_plain(b"")),
        "malformed chunk header"
    );
    let forged_index = refusal(&|header| Header { kind: ChunkKind(33), ..header }.seal_plain(b""));
    assert_eq!(forged_index, "a chunk of kind 33 is not expected");
    let names = refusal(&|header| {
        let names = |sequence| Header { kind: ChunkKind::DEFINITIONS, sequence, ..header };
        (0..9).flat_map(|sequence| names(sequence).seal_lz4(&vec![0; 8 << 20])).collect()
    });
    assert_eq!(names, "75497472 bytes of names is past the limit of 67108864");

    let mut garbled = RawClient::greeted(address, Program::default());
    garbled.send(&garbled.header(ChunkKind::EVENTS, 0).seal_plain(&[0xff; 99]));
    assert_eq!(garbled.reply(), Reply::Written(1));
    garbled.say_goodbye();

    assert_eq!(last.refusal(), "no handshake within 5 s");
    program.wait().succeeded();
    // The eight chunks of names that were within the limit, and the garbled one.
    collector.process.wait().succeeded().mentioned("9 damaged chunks");
    assert_eq!(
        (lab.counts("trace.tick"), lab.zones("trace.tick")),
        ("work:2000".into(), [2000, 0, 0])
    );
}

#[test]
fn past_the_limit_of_programs_it_refuses() {
    let maximum = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    let limit = rustix::process::Rlimit { current: maximum, maximum };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).unwrap();
    let lab = Lab::new();
    let collector = lab.listen("");
    let greeted = |_| RawClient::greeted(&collector.address, Program::default());
    let _all: Vec<_> = (0..2048).map(greeted).collect();
    let refused = RawClient::connect(&collector.address).say_hello(0, Program::default());
    assert_eq!(refused, Reply::Refused("the limit of 2048 programs at once is reached".into()));
}

#[test]
fn names_and_reused_ids_stay_harmless_and_apart() {
    let lab = Lab::new();
    let collector = lab.listen("-o trace.json");
    let name = "../../escape\u{1b}]0;owned\u{7}\u{9b}2J";
    let program = Program { pid: 7, name: name.into(), ..Program::default() };
    let mut clients = [(); 2].map(|()| RawClient::greeted(&collector.address, program.clone()));
    for client in &mut clients {
        let site = vec![Definition::Site(1, Site { name: name.into(), ..Site::default() })];
        client
            .send(&client.header(ChunkKind::DEFINITIONS, 0).seal_plain(&meta::encode_items(site)));
        let mut batch = Batch::default();
        for thread in [1, 2] {
            let event = Event { thread, start: thread.into(), ..Event::default() };
            batch
                .push(Event { kind: Kind::Thread, value: 9, ..event }, &Entry::Name(name).to_vec());
            batch.push(Event { site: 1, duration: 10, ..event }, &[]);
        }
        client.send_events(0, &batch);
    }
    let mut shown = collector.process.stop(Signal::TERM).succeeded().stderr;
    for command in [
        "info trace.tick",
        "info trace.tick --json",
        "report trace.tick",
        "report trace.tick --json",
    ] {
        shown += &lab.collector(command).succeeded().stdout;
    }
    assert!(shown.contains("escape") && !shown.contains(['\u{1b}', '\u{7}', '\u{9b}']), "{shown}");
    assert_eq!(lab.files("."), ["trace.json", "trace.tick"]);
    let tracks = lab
        .events("trace.json", "X")
        .into_iter()
        .map(|zone| format!("{} {}", zone["pid"], zone["tid"]));
    assert_eq!(tracks.collect::<std::collections::BTreeSet<_>>().len(), 4);
}

/// Welcomes the first program as a collector with no token would, but first sends `replies`. Returns all that
/// the program has sent.
fn impostor(
    listener: std::net::TcpListener,
    replies: Vec<Reply>,
) -> std::thread::JoinHandle<Vec<u8>> {
    use std::io::{Read, Write};
    std::thread::spawn(move || {
        let (mut socket, mut sent) = (listener.accept().unwrap().0, vec![0; 4096]);
        drop(listener);
        socket.write_all(&tickscope_wire::preamble::bytes()).unwrap();
        let mut len = 0;
        for reply in replies.iter().chain([&Reply::Welcome {
            definitions: 0,
            events: 0,
            revision: meta::REVISION,
        }]) {
            if !matches!(reply, Reply::Welcome { .. }) {
                len += socket.read(&mut sent[len..]).unwrap();
            }
            socket.write_all(&meta::chunk(tickscope_wire::ChunkKind::REPLY, 0, reply)).unwrap();
        }
        sent.truncate(len);
        let _ = socket.read_to_end(&mut sent);
        sent
    })
}

#[test]
fn the_token_never_crosses_the_link() {
    let listener = std::net::TcpListener::bind(crate::support::unused_address()).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let sent = impostor(listener, vec![Reply::Challenge("guess".into()), Reply::Proof([0; 32])]);
    Lab::new()
        .program(&address, "TICKSCOPE_TOKEN=sesame TICKSCOPE_EXIT_WAIT=300ms zones=1")
        .wait()
        .succeeded();
    let sent = sent.join().unwrap();
    assert!(sent.len() > 200 && memchr::memmem::find(&sent, b"sesame").is_none(), "{sent:?}");
}

#[test]
fn another_user_gets_nothing_without_the_token() {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::CommandExt;

    use crate::support::{COLLECTOR, Listening, say_skipped};
    if !rustix::process::geteuid().is_root() {
        return say_skipped("only root can start a collector as another user");
    }
    let lab = Lab::new();
    std::fs::set_permissions(lab.path(""), std::fs::Permissions::from_mode(0o777)).unwrap();
    // The other user may have no way to the build folder. A tool copies, since no test's child may have the file open.
    lab.tool("cp", &format!("{COLLECTOR} collector"));
    let listen = |address: &str, options: &str| {
        let mut command = lab.command("./collector", &format!("--listen {address} {options}"));
        Listening::start(command.uid(4321).gid(4321))
    };
    for token in ["", "TICKSCOPE_TOKEN=sesame"] {
        let stranger = listen("127.0.0.1:0", "-o taken.tick");
        lab.program(&stranger.address, &format!("{token} zones=5"))
            .wait()
            .said(0, "belongs to the user 4321");
        stranger.process.stop(rustix::process::Signal::INT);
        assert_eq!(lab.files(""), ["collector"]);
    }
    let friend = listen("127.0.0.1:0", "TICKSCOPE_TOKEN=sesame --once -o given.tick");
    lab.program(&friend.address, "TICKSCOPE_TOKEN=sesame zones=5").wait().succeeded();
    friend.process.wait().succeeded();
    assert_eq!(lab.counts("given.tick"), "work:5");
}
