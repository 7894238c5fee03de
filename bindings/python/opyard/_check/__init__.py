"""`opyard info --check`: draws calls from each op.yaml, and compares them with the reference."""
