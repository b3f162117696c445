"""The command line. `main.py` lists every command, and `output/` has the code that prints.

Commands import what they need when they run, so that `--help` is quick.
"""
