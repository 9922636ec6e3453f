//! Each error must point at the token that is wrong. `TRYBUILD=overwrite` renews the expected text.

#[test]
fn misuse_is_an_error_at_its_token() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
