//! A few short simulations. `cargo xtask sim` runs more.

use std::time::Duration;

use seiwal_trials::sim;

const LENGTH: Duration = Duration::from_secs(20);

#[test]
fn histories_are_linearizable_and_the_cluster_gets_well() {
    for seed in 1..=3 {
        let checked = sim::run(seed, LENGTH).and_then(|history| history.check().map(|()| history));
        let history = checked.unwrap_or_else(|error| panic!("seed {seed}: {error:#}"));
        assert!(history.answered() > 1000, "seed {seed}: {history}");
    }
}

#[test]
fn a_seed_replays_its_history() {
    let [first, again, other] = [7, 7, 8].map(|seed| sim::run(seed, LENGTH).unwrap());
    assert!(first == again, "{first}, but then {again}");
    assert!(first != other);
}

#[test]
fn linked_clusters_end_as_the_model_does() {
    // The last two evict a cluster, some of whose writes have reached only a one-way target.
    for seed in (1..=2).chain([386, 703]) {
        let tally = sim::run_linked(seed, LENGTH / 2).unwrap_or_else(|error| panic!("seed {seed}: {error:#}"));
        assert!(tally.writes > 200, "seed {seed}: {tally}");
    }
}
