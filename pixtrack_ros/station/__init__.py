"""One target from image to offset: its product, goal and hold, and checks of the image stream."""
