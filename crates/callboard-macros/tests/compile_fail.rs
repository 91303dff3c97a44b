//! The compiler's messages for mistakes with the macros. `TRYBUILD=overwrite` renews the snapshots.

#[test]
fn each_mistake_is_reported_at_its_own_token() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/*.rs");
}
