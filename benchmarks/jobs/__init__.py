"""The jobs, with a module for each kind of call."""
