"""The one way to start, confine, load and end the process that an entry runs in."""
