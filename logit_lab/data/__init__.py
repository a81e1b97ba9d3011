"""Tables, formulas and the design matrices that they give."""
