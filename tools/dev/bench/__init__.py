"""The measurements that tools/bench makes. A section is a function that prints Markdown under its docstring."""
