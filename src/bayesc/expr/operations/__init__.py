"""One record for each operation, beside the function that builds its nodes. `record` says what a record holds."""
