"""Posteriors that keep learning: from further batches, from files larger than memory, from a cluster, across runs."""
