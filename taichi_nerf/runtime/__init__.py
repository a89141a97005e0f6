"""What every kernel stands on: the back end, field storage, random numbers, prefix sums."""
