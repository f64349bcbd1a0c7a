"""One streamparse topology per pipeline."""
