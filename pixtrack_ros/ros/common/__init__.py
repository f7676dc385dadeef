"""What all nodes share: environment, endpoints, messages, parameters and diagnostics."""
