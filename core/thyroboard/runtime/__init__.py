"""The cache, parallel and distributed maps, background jobs, and retention of temporary data."""
