"""Image encodings, camera and lens models, metric poses, the overlay, and the target file."""
