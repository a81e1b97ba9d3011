"""What users call from Python: a thin front that joins the layers below."""
