"""kernelrank's engine. The public surface is the command line and its files; these modules are internal."""

__version__ = "0.1.0"
