"""Frontend, odometry, estimator, matching, integrity. Nothing here reads a file or a clock."""
