"""Running the harness inside another Python program, such as a test suite."""
