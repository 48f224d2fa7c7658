"""The built-in methods. They use only the public API, like any other plugin."""
