/// Whether the check of the guards has turned this one off. In any other build it is a constant `false`.
///
/// A *guard* is the code that upholds one numbered row of the table in docs/guarantees.md. `tests/guards.py` builds the
/// host with the feature `guard-switches`, turns each guard off in turn, and checks that its test then fails.
#[inline(always)]
pub fn guard_is_off(number: &str) -> bool {
    cfg!(feature = "guard-switches") && std::env::var_os("WOPF_GUARD_OFF").is_some_and(|off| off == number)
}
