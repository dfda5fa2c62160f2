//! What the reqwest and tower drivers share.
