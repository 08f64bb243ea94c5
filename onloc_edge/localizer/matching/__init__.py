"""A frame against the map: near a predicted pose, or anywhere by retrieval."""
