"""Parts of the Case and Meeting pages."""
