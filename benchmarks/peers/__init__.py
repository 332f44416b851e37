"""Other tools that do all or part of the same job. None is a dependency of binhouse."""
