"""Op definitions, one family a module. The registry finds the modules by itself."""
