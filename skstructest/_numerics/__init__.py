"""Array mathematics that several estimators share."""
