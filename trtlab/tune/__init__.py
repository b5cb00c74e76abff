"""Finding a precision that is both fast and right: ranges, searches, sweeps and findings."""
