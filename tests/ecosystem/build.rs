//! Compiles the C library, and the plug-in that it loads.

fn main() {
    let plugin = format!("{}/plugin.so", std::env::var("OUT_DIR").unwrap());
    let mut compiler = cc::Build::new().get_compiler().to_command();
    assert!(compiler.args(["-shared", "c/plugin.c", "-o", &plugin]).status().unwrap().success());
    cc::Build::new().file("c/library.c").define("PLUGIN", &*format!("{plugin:?}")).compile("library");
    println!("cargo::rerun-if-changed=c");
}
