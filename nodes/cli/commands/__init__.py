"""Each module is one command: a function of the module's name, summed up by the module's docstring."""
