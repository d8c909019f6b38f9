#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    operule::fuzz::run(operule::fuzz::schema, bytes);
});
