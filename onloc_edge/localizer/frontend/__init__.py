"""From a frame to a small, screened picture and the corners tracked in it."""
