"""Confining a worker, without root. Each layer stands alone, so a kernel may lack any. No torch here."""
