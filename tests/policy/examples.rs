//! The example policies, each under the cases that it was written for.

#![cfg(feature = "sim")]

use redial::Policy;
use redial::sim::Scenario;
use serde_json::Value;

#[test]
fn each_recipe_holds_under_its_example_policy() {
    let mut used = std::collections::BTreeSet::new();
    for line in include_str!("recipes.jsonl").lines() {
        let mut recipe: Value = serde_json::from_str(line).unwrap();
        let file = format!("examples/policies/{}", recipe["policy"]["extends"].as_str().unwrap());
        let json = std::fs::read(&file).unwrap();
        assert_eq!(Policy::from_json(&json).unwrap().warnings(), [""; 0], "{file}");
        recipe["policy"] = serde_json::from_slice(&json).unwrap();
        let mut scenario = Scenario::read_all(recipe.to_string()).unwrap().remove(0);
        for seed in 0..25 {
            scenario.set_seed(seed);
            assert_eq!(scenario.play().unwrap().unmet, [""; 0], "{}", scenario.name());
        }
        used.insert(file);
    }
    assert_eq!(used.len(), std::fs::read_dir("examples/policies").unwrap().count());
}
