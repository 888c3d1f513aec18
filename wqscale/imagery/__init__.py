"""Finding overpasses, and reading their pixels as masked reflectance."""
