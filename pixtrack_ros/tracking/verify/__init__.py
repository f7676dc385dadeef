"""Verification: whether a fit is the target, and at which of its symmetric angles."""
