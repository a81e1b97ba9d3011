"""From a file, a frame or a bundled name to a table."""
