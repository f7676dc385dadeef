"""The settings schema, and the YAML parameter files."""
