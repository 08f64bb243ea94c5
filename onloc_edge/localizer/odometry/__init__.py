"""Travel, turn and depth from tracked corners, with no help from the map."""
