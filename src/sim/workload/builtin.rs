//! The built-in workloads. Each file is an object of workloads by name.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::value::RawValue;

const FILES: [&str; 3] = [
    include_str!("../workloads/crowds.json"),
    include_str!("../workloads/everyday.json"),
    include_str!("../workloads/expand.json"),
];

pub(super) static BUILTIN: LazyLock<BTreeMap<&str, &RawValue>> = LazyLock::new(|| {
    let read =
        |file| serde_json::from_str::<BTreeMap<_, _>>(file).expect("the tests read them all");
    FILES.into_iter().flat_map(read).collect()
});
