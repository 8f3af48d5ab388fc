"""Calling a dataflow from outside it: what the command line and `Client` share, and `Client` itself."""
