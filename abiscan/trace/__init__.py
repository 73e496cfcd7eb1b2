"""The abstract interpreter that follows an import. It knows nothing of distributions or of pruning."""
