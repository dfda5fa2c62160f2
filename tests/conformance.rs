//! Every scenario file meets its expectations, under many seeds.
#![cfg(feature = "sim")]

use std::fs;

use redial::sim::Scenario;

const SEEDS: u64 = 25;

#[test]
fn every_scenario_holds_under_many_seeds() {
    let files = fs::read_dir("tests/scenarios").unwrap().map(|it| fs::read(it.unwrap().path()));
    let mut scenarios: Vec<_> =
        files.flat_map(|it| Scenario::read_all(it.unwrap()).unwrap()).collect();
    assert!(scenarios.len() >= 150, "only {} scenarios were found", scenarios.len());
    let mut unmet = Vec::new();
    for scenario in &mut scenarios {
        unmet.extend((0..SEEDS).find_map(|seed| {
            scenario.set_seed(seed);
            let replay = scenario.play().unwrap();
            Some(format!("{}, seed {seed}: {}", replay.name, replay.unmet.first()?))
        }));
    }
    assert!(unmet.is_empty(), "{unmet:#?}");
}
