"""Agent tests: reading a spec, playing its cases through the real workflow, and reporting on them."""
