"""The steps of a verdict. The judge makes inputs, checks outputs and decides; it never imports an entry."""
