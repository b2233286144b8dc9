# The crate's unit, integration and documentation tests.
TESTS += rust
test-rust:
	cargo test --locked --all-features $(ONLY)
