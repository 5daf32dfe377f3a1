"""The records that every layer shares: sources, studies, corrections and assessments."""
