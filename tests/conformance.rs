//! Every scenario file meets its expectations, under many seeds.

#![cfg(feature = "sim")]

use redial::sim::Scenario;

const SEEDS: u64 = 25;

#[test]
fn every_scenario_holds_under_many_seeds() {
    let (mut played, mut unmet) = (0, Vec::new());
    for file in std::fs::read_dir("tests/scenarios").unwrap() {
        for mut scenario in
            Scenario::read_all(std::fs::read(file.unwrap().path()).unwrap()).unwrap()
        {
            played += 1;
            for seed in 0..SEEDS {
                scenario.set_seed(seed);
                let replay = scenario.play().unwrap();
                unmet.extend(
                    replay
                        .unmet
                        .first()
                        .map(|first| format!("{}, seed {seed}: {first}", replay.name)),
                );
            }
        }
    }
    assert!(played >= 150, "only {played} scenarios were found");
    assert!(unmet.is_empty(), "{unmet:#?}");
}
