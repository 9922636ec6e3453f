use semver::Version;

/// The version of the WIT package.
pub(crate) const INTERFACE: Version = Version::new(1, 1, 0);

#[test]
fn the_interface_version_is_that_of_the_wit() {
    assert!(include_str!("../wit/plugin.wit").contains(&format!("package wopf:plugin@{INTERFACE};")));
}
