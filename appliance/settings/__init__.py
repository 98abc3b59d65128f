"""The settings schema, and the parsing and persistence of settings."""
