//! Tests of the generated text, and of steps on a card against the CPU.

mod steps;
mod text;
