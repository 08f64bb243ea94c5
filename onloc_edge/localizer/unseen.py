"""What an aircraft can do while nothing measures it. The runtime predicts by it too."""

# One sigma of the acceleration that goes unseen, and the time for which it keeps its direction.
UNSEEN_ACCELERATION_MPS2, MANOEUVRE_S = 2.0, 1.0
# A multicopter can brake harder, but not to the very end of a stop.
STOPPING_MPS2 = 6.0


def unseen_travel_m(unseen_s: float, acceleration_mps2: float = UNSEEN_ACCELERATION_MPS2) -> float:
    """One sigma of how far it strays in this long from a course that was known."""
    return acceleration_mps2 * unseen_s**2 / 2
