"""The trusted side of a run: it makes inputs, checks outputs and decides. It never imports an entry."""
