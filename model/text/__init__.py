"""From raw text to tokens, terms and name matches."""
