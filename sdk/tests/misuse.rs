//! Misuse is a clear compile error, and the same one with and without `tracing-enabled`.

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
