"""Facts about packages and libraries that no scan can work out, each with its reason."""
