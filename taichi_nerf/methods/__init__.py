"""Each method is its settings and the wiring of the stages."""
