"""Reading tasks from disk, with a folder for each format of problem.

Only the `staged_` files import torch. They are laid beside an entry, and the harness never imports them.
"""
