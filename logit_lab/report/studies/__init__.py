"""A study's sentences, tables, figures and page."""
