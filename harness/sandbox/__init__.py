"""Confines a worker without root. The layers are independent, so Linux may lack any. Imports no torch."""
