//! TLS, with certificates that `openssl` makes.

use rustix::process::Signal;

use crate::support::Lab;

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
const LOOPBACK: &str = "-addext subjectAltName=IP:127.0.0.1,DNS:localhost";

/// Makes `NAME.pem` and `NAME.key`.
fn certify(lab: &Lab, name: &str, options: &str) {
    lab.tool(
        "openssl",
        &format!(
            "req -x509 {NEW_KEY} -subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
        ),
    );
}

#[test]
fn a_trusted_collector_gets_the_whole_trace() {
    let lab = Lab::new();
    certify(&lab, "own", LOOPBACK);
    certify(&lab, "authority", "");
    certify(
        &lab,
        "signed",
        &format!(
            "{LOOPBACK} -addext basicConstraints=CA:FALSE -CA authority.pem -CAkey authority.key"
        ),
    );
    for (name, trusted, host) in [("own", "own", "127.0.0.1"), ("signed", "authority", "localhost")]
    {
        let options = format!("--tls-cert {name}.pem --tls-key {name}.key");
        let collector =
            lab.listen(&format!("TICKSCOPE_TOKEN=secret --once -o {name}.tick {options}"));
        let address = format!("tls://{}", collector.address.replace("127.0.0.1", host));
        let settings =
            format!("TICKSCOPE_TOKEN=secret TICKSCOPE_CA={trusted}.pem TICKSCOPE_ON_FULL=wait");
        let done = lab.program(&address, &format!("{settings} zones=1000000 last")).wait();
        assert_eq!(done.succeeded().stderr, "");
        let done = collector.process.wait().succeeded();
        assert!(!done.stderr.contains("warning"), "{done:?}");
        assert_eq!(lab.counts(&format!("{name}.tick")), "last:1 work:1000000");
    }
}

#[test]
fn every_mismatch_is_one_line_and_nothing_is_sent() {
    let lab = Lab::new();
    certify(&lab, "own", LOOPBACK);
    certify(&lab, "other", "-addext subjectAltName=DNS:elsewhere");
    for (served, scheme, trusted, complaint) in [
        ("own", "tls://", "other.pem", "its certificate is not trusted"),
        ("other", "tls://", "other.pem", "not valid for name"),
        ("own", "tls://", "missing.pem", "missing.pem"),
        ("own", "tls://", "own.key", "there is no certificate"),
        ("", "tls://", "own.pem", "it does not speak TLS"),
        ("own", "", "own.pem", "needs TICKSCOPE_ADDR=tls://"),
    ] {
        let options = format!("--tls-cert {served}.pem --tls-key {served}.key");
        let collector = lab.listen(if served.is_empty() { "" } else { &options });
        let address = format!("{scheme}{}", collector.address);
        let steps = format!("TICKSCOPE_CA={trusted} last sleep=100");
        lab.program(&address, &steps).wait().said(0, complaint);
        collector.process.stop(Signal::TERM).mentioned("nothing was saved");
    }
    lab.collector("--listen 0 --tls-cert own.pem --tls-key other.key")
        .said(1, "holds no certificate for the key");
}

#[test]
fn a_key_or_a_certificate_that_cannot_be_used_is_named_for_what_it_is() {
    let lab = Lab::new();
    certify(&lab, "large", &format!("{LOOPBACK} -pkeyopt ec_paramgen_curve:P-521"));
    lab.tool("openssl", &format!("req {NEW_KEY} -subj /CN=old -keyout old.key -out old.csr"));
    lab.tool("openssl", "x509 -req -in old.csr -signkey old.key -out old.pem");
    let listen = |name: &str| {
        lab.collector(&format!("--listen 0 --tls-cert {name}.pem --tls-key {name}.key"))
    };
    listen("large").said(1, "ECDSA on P-256 or P-384");
    // From 3.2 on, OpenSSL makes only certificates of version 3.
    if lab.tool("openssl", "x509 -in old.pem -noout -text").contains("Version: 1") {
        listen("old").said(1, "must be of version 3");
    }
}
