"""From a recipe to its outputs: the compiler, the driver of a run, and the step cache."""
