"""Text processing that any kind of report needs: sections, sentences, phrases and negation."""
