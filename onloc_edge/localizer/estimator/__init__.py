"""One filter for the position and the slow errors. It sees measurements, never pictures."""
