"""Band expressions, named indices and published algorithms."""
