"""The sub-pixel fit of the template to a frame."""
