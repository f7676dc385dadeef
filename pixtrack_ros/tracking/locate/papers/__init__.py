"""SSTM and SAOTPFW as published, and their baselines."""
