"""Seeded random cases. `docs/testing.md` says how to run them."""
