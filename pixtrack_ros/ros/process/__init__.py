"""Starting and stopping node processes."""
