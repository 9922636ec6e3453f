#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    wopf_fuzz::run(input);
});
