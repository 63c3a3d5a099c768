//! The `Tree` derive macro. Use it through `dualcast`, which documents it.
