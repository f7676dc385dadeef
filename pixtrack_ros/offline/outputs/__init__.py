"""The CSV, the summary, the report and the debug video."""
