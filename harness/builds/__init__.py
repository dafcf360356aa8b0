"""Building entries' extensions: our own steps and cache, under torch's `load_inline` and `load`."""
