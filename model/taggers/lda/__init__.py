"""The `l-lda` and `q-lda` taggers."""
