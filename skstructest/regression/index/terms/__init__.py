"""The terms that an index adds up. Each kind is a subclass of `base.Term`."""
