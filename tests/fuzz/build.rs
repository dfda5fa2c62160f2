fn main() {
    println!("cargo::rerun-if-changed=fuzz_targets/c_calls.c");
    println!("cargo::rerun-if-changed=../../include/redial.h");
    cc::Build::new()
        .file("fuzz_targets/c_calls.c")
        .include("../../include")
        .warnings_into_errors(true)
        .compile("c_calls");
}
