"""R's formulas: their syntax, their terms, and their values on a table."""
