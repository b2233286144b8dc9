# The crate's unit, integration and documentation tests.
TESTS += rust
test-rust: c-tools
	cargo test --locked --all-features $(ONLY)
