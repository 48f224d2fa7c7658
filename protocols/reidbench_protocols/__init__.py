"""The built-in protocols: each TOML file here is one, named after the file."""
