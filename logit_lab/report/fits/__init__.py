"""The summary, pictures and predictions of one fitted model."""
