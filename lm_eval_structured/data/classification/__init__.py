"""Classification datasets."""
