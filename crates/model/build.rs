fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=proto");
    let files = protox::compile(
        ["record.proto", "catalog.proto", "state.proto", "link.proto", "feed.proto", "peer.proto"],
        ["proto"],
    )?;
    let mut config = prost_build::Config::new();
    config.boxed(".seiwal.Mutation.errand").boxed(".seiwal.Outcome.landing");
    config.bytes(["."]).btree_map(["."]).compile_fds(files)?;
    Ok(())
}
