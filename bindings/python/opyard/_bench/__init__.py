"""`opyard bench`: times Opyard and other libraries (peers) in one run, and checks the results."""
