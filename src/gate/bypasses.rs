#![doc = include_str!("../../tests/bypasses.md")]
