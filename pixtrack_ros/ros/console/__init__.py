"""The console node: a web page for commissioning."""
