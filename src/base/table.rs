//! A hash map that draws no entropy, so that a seed fixes all that the core does.

use std::collections::HashMap;
use std::hash::BuildHasherDefault;

use siphasher::sip::SipHasher13;

pub(crate) type Table<K, V> = HashMap<K, V, BuildHasherDefault<SipHasher13>>;
