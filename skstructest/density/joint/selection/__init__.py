"""Which draws a sample keeps, so that it has the table's orders, margins and covariances.

Whole rows are kept or passed over, since moving one cell would break its ties to the others.
"""
